// The Review panel: what panels/review.py says of the open image, and the keys that decide about it.
import { draw } from "./page.js";
import {
  Acting,
  announceChange,
  Dot,
  h,
  operators,
  picture,
  React,
  recoil,
  reviewing,
  state,
  useListener,
  usePanel,
} from "./parts.js";

export default function Review({
  schema: {
    view: { page },
  },
}) {
  const [send] = usePanel(page);
  const [sendKey, busy] = usePanel(page);
  const open = recoil.useRecoilValue(state.nullableModalSampleId);
  const selected = recoil.useRecoilValue(state.selectedLabels);
  const editing = state.useModalMode() === "annotate";
  const refreshSample = state.useRefreshSample();
  const updateSamples = state.useUpdateSamples();
  const openSample = state.useSetExpandedSample();
  const [sequence, setSequence] = React.useState(false);
  const waiting = React.useRef(false);
  const search = React.useRef();
  const said = React.useRef();
  // The App keeps a closed panel's last page, and what that asked for was done then.
  const leftOver = React.useRef(page.drawn).current === page.drawn;
  if (!leftOver) said.current = page.said ?? said.current;
  const { sample, frames = [] } = page;
  // A new name goes last, so that no species changes its key under the user's fingers.
  const names = React.useRef([]);
  const species = (names.current = [...new Set([...names.current, ...(page.species ?? [])])]);

  React.useEffect(() => void send("on_load", { sample: open }), [editing]);
  const setReviewing = recoil.useSetRecoilState(reviewing);
  React.useEffect(() => (setReviewing(true), () => (setReviewing(false), announceChange())), []);
  // Nobody should accept boxes that are not drawn. Afterwards the grid gets its own fields back.
  const [fields, setFields] = recoil.useRecoilState(state.activeFields({ modal: true }));
  React.useEffect(() => () => setFields(fields), []);
  React.useEffect(() => void (page.fields && setFields(page.fields)), [page.fields?.join()]);
  React.useEffect(
    () => void (page.fields?.some((field) => !fields.includes(field)) && setFields(page.fields)),
    [sample],
  );
  React.useEffect(() => {
    if (leftOver) return;
    for (const changed of page.changed ?? []) {
      if (changed._id === open && sample === open) refreshSample(changed);
      else updateSamples([[changed._id, changed]]);
    }
    if (page.open && sample !== open) openSample({ id: sample });
    else if (sample && open && sample !== open) send("on_turn", { sample: open }); // A late answer about another image.
  }, [page.drawn]);
  React.useEffect(() => {
    // The user has turned to another image by the App's own means.
    if (open && open !== sample && !waiting.current) send("on_turn", { sample: open });
  }, [open]);

  // A key must reach the image that is on the screen, so none counts while the next one is on its way.
  const ready = sample === open && !busy;
  async function tell(method, params) {
    if (!ready || waiting.current) return;
    waiting.current = true;
    await sendKey(method, { sample, ...params });
    waiting.current = false;
  }
  const decide = (decision, more) => (event) =>
    tell("on_decide", { decision, sequence: frames.length > 1 && (sequence || event.shiftKey), ...more });
  async function edit() {
    if (!page.boxed && page.can_accept) await tell("on_decide", { decision: "accept", stay: true });
    operators.executeOperator("open_sample", { id: sample, mode: "annotate" });
  }

  const actions = {
    a: ["Accept", decide("accept"), page.can_accept],
    b: ["Blank", decide("blank"), true],
    k: ["Keep labels", decide("keep"), page.can_keep],
    e: [!page.boxed && page.can_accept ? "Accept, edit" : "Edit boxes", edit, true],
    s: ["Skip", () => tell("on_move", { step: 1 }), !!page.position],
    u: ["Undo", () => tell("on_undo"), true],
  };
  const keys = {
    ...Object.fromEntries(Object.entries(actions).map(([key, [, run]]) => [key, run])),
    ...Object.fromEntries(species.slice(0, page.keys).map((label, at) => [at + 1, decide("species", { label })])),
    ...(page.position && { arrowright: actions.s[1], arrowleft: () => tell("on_move", { step: -1 }) }),
    ...(selected.length === 0 && { escape: () => operators.executeOperator("close_sample") }),
    n: () => search.current.focus(),
  };
  useListener(
    "keydown",
    (event) => {
      const typing = event.target.closest?.("input:not([type=checkbox]), textarea, select, [contenteditable]");
      if (!sample || editing || typing || event.ctrlKey || event.metaKey || event.altKey) return;
      // With Shift, or on a French keyboard, a digit's key gives another character.
      const run = keys[event.code.match(/^Digit(\d)$/)?.[1] ?? event.key.toLowerCase()];
      if (!run) return;
      event.preventDefault();
      event.stopPropagation();
      if (!event.repeat || event.key.startsWith("Arrow")) run(event);
    },
    true,
  );

  function name(event) {
    event.stopPropagation();
    const typed = event.target.value.trim();
    if (event.key === "Enter" && typed) {
      const starting = species.filter((each) => each.toLowerCase().startsWith(typed.toLowerCase()));
      const known = starting.find((each) => each.length === typed.length) ?? (starting.length === 1 && starting[0]);
      decide("species", { label: known || typed })(event);
    }
    if (event.key === "Enter" || event.key === "Escape") Object.assign(event.target, { value: "" }).blur();
  }
  const key = (letter, words, onClick, enabled = true) =>
    h("button.key", { onClick, disabled: !enabled, title: words }, h("kbd", null, letter), h("span", null, words));

  const perform = (action) => send(action.event, { ...action.params, sample: open });
  if (!sample) return h(Acting.Provider, { value: perform }, h("div.page", null, ...draw(page.blocks)));
  return h(
    Acting.Provider,
    { value: perform },
    h(
      "div.page.review",
      { "data-sample": sample, "aria-busy": !ready },
      h(
        "div",
        null,
        h(
          "h3",
          null,
          page.position?.map((n) => n.toLocaleString("en")).join(" of "),
          page.reviewed && h("small.success", null, "reviewed"),
        ),
        h("p.muted", null, page.where),
      ),
      h("div.keys", null, ...Object.entries(actions).map(([letter, action]) => key(letter.toUpperCase(), ...action))),
      h(
        "div.notice.said",
        { role: "status", is: [editing ? "info" : said.current?.tone] },
        editing
          ? "The keys rest while you edit. Choose Explore to go on."
          : (said.current?.text ?? "Each decision is saved at once."),
      ),
      ...draw(page.blocks),
      h(
        "section",
        null,
        ...page.facts.map((fact) => h("p", null, h(Dot, fact), h("b", null, `${fact.name}: `), fact.text)),
        page.run && draw([page.run]),
        page.reasons.length > 0 && h("ul.muted", null, ...page.reasons.map((reason) => h("li", null, reason))),
      ),
      h(
        "section",
        null,
        h("h3", null, "Species", h("small", null, "for the selected boxes, or all")),
        h("div.keys", null, ...species.slice(0, page.keys).map((label, at) => key(at + 1, label, keys[at + 1]))),
        h(
          "label.key",
          null,
          h("kbd", null, "N"),
          h("input", { ref: search, list: "wf-species", placeholder: "Another name, then Enter", onKeyDown: name }),
        ),
        h("datalist", { id: "wf-species" }, ...species.map((value) => h("option", { value }))),
      ),
      frames.length > 1 &&
        h(
          "section",
          null,
          h(
            "label.control",
            null,
            h("input", { type: "checkbox", checked: sequence, onChange: () => setSequence(!sequence) }),
            "Whole sequence (or hold Shift)",
          ),
          h(
            "div.frames",
            null,
            ...frames.map(({ id, filepath }) =>
              h("img", {
                src: picture(filepath),
                loading: "lazy",
                decoding: "async",
                is: [id === sample && "current"],
              }),
            ),
          ),
        ),
    ),
  );
}
