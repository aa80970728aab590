// The menu in the App's header. Being always there, it also hides the boxes that do not count.
import { act, h, operators, React, recoil, reviewing, state, threshold } from "./parts.js";

const showingAll = recoil.atom({ key: "wildfoShowingAll", default: false });

/** Keeps a rule for each run in one of the App's visibility settings. No image is filtered out by that. */
function useHiding(atom, rules) {
  const [visibility, setVisibility] = recoil.useRecoilState(atom);
  const wanted = JSON.stringify(rules);
  const missing = Object.keys(rules).some((path) => !visibility[path]);
  React.useEffect(() => {
    const theirs = (all) => Object.fromEntries(Object.entries(all).filter(([, rule]) => !rule.wildfo));
    setVisibility((all) => ({ ...rules, ...theirs(all) }));
  }, [wanted, missing]);
}

/** The App reads a dataset's colours only as it opens it, and would give a run made since then a random one. */
function useNewColours(colours) {
  const [scheme, setScheme] = recoil.useRecoilState(state.colorScheme);
  React.useEffect(() => {
    const fields = scheme.fields ?? [];
    const added = colours.filter(([path]) => !fields.some((field) => field.path === path));
    if (added.length)
      setScheme({ ...scheme, fields: [...fields, ...added.map(([path, fieldColor]) => ({ path, fieldColor }))] });
  }, [colours]);
}

/** What menu.py says, asked for again whenever the App reloads its dataset. */
function useContents() {
  const [contents, setContents] = React.useState({ loop: [], panels: [], groups: [], thresholds: [], colours: [] });
  const loaded = [recoil.useRecoilValue(state.datasetName), recoil.useRecoilValue(state.refresher)];
  React.useEffect(() => {
    const callback = ({ result }) => result && setContents(result);
    operators.executeOperator("@wildfo/wildfo/menu", {}, { callback, skipOutput: true });
  }, loaded);
  return contents;
}

export default function Menu() {
  const { loop, panels, groups, thresholds, colours, suppressed } = useContents();
  useNewColours(colours);
  const [anchor, setAnchor] = React.useState(null);
  const [all, setAll] = recoil.useRecoilState(showingAll);
  const chosen = recoil.useRecoilValue(threshold);
  const rules = (override) =>
    Object.fromEntries(
      thresholds.flatMap(([run, own]) => [
        [`${run}.detections.confidence`, { range: [override ?? own, 1], none: true, wildfo: true }],
        [`${run}.detections.suppressed`, { values: suppressed, exclude: true, wildfo: true }],
      ]),
    );
  const browsing = all ? {} : rules(chosen);
  useHiding(state.attributeVisibility, browsing);
  useHiding(state.modalAttributeVisibility, recoil.useRecoilValue(reviewing) ? rules(null) : browsing);

  const item =
    (kind) =>
    ({ label, title, on }, at) =>
      h(
        `button.${kind}`,
        { title, onClick: () => (setAnchor(null), act(on)) },
        kind === "step" && h("kbd", null, at + 1),
        label,
      );
  const corner = { vertical: "bottom", horizontal: "right" };
  return h(
    React.Fragment,
    null,
    h("button.opener", { "aria-haspopup": "menu", onClick: (event) => setAnchor(event.currentTarget) }, "wildfo ▾"),
    h(
      window.__mui__.Popover,
      {
        open: !!anchor,
        anchorEl: anchor,
        onClose: () => setAnchor(null),
        anchorOrigin: corner,
        transformOrigin: { ...corner, vertical: "top" },
        transitionDuration: 0,
      },
      h(
        "div.page.menu",
        { role: "menu" },
        h("section", null, h("h3", null, "The loop"), h("div.row", null, ...loop.map(item("step")))),
        h("section", null, h("h3", null, "Panels"), h("div.row", null, ...panels.map(item("button")))),
        h(
          "div.groups",
          null,
          ...groups.map(([title, entries]) => h("div", null, h("h3", null, title), ...entries.map(item("entry")))),
        ),
        h(
          "label.control",
          null,
          h("input", { type: "checkbox", checked: all, onChange: () => setAll(!all) }),
          "Also draw boxes that are suppressed or below their run's threshold",
        ),
      ),
    ),
  );
}
