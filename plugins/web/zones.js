// A deployment's picture in a form. Each click adds a corner to the form's text field.
import { h, picture } from "./parts.js";

export default function Zones({ schema: { view }, fullData, onChange }) {
  const typed = (fullData?.[view.field] ?? "").trim();
  const corners = typed.split(/\s+/).filter((corner) => /^[\d.]+,[\d.]+$/.test(corner));

  function add(event) {
    const frame = event.currentTarget.getBoundingClientRect();
    const shares = [(event.clientX - frame.left) / frame.width, (event.clientY - frame.top) / frame.height];
    const snapped = shares.map((share) => (share < 0.02 ? 0 : share > 0.98 ? 1 : +share.toFixed(3)));
    onChange(view.field, `${typed} ${snapped}`.trim());
  }
  return h(
    "div.page.zones",
    null,
    h(
      "div",
      null,
      h("img", { src: picture(view.picture) }),
      h(
        "svg",
        { viewBox: "0 0 1 1", preserveAspectRatio: "none", onClick: add },
        ...view.polygons.map((polygon) => h("polygon.stored", { points: polygon.join(" ") })),
        h("polygon", { points: corners.join(" ") }),
        ...corners.map((corner) => h("path", { d: `M${corner}h0` })),
      ),
    ),
    h("button.link", { onClick: () => onChange(view.field, "") }, "Start again"),
  );
}
