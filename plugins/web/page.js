// Draws the blocks of page.py: in a panel, or as an operator's progress and result.
import { Bars, Crops, Matrix, Plot } from "./charts.js";
import { act, Acting, Dot, h, Mark, operators, range, React, recoil, state, threshold } from "./parts.js";
import { announceChange, useFold, useListener, usePanel } from "./parts.js";

const POLL_MILLISECONDS = 2000;

export const draw = (blocks) =>
  blocks.map((block, at) => h(BLOCKS[block.type], { ...block, key: block.title ?? at, cell: block }));
const setting = (name, value) => ({ event: "on_setting", params: { name, value } });

function Table({ columns, numeric, rows, more }) {
  const [shown, toggle] = useFold(rows);
  const line = (kind, cells) =>
    h("tr", null, ...cells.map((cell, at) => h(kind, { is: [numeric[at] && "number"] }, cell)));
  const content = (cell) =>
    h(
      Mark,
      { cell, is: [cell.link && "link"] },
      cell.colour && h(Dot, cell),
      cell.text,
      ...[range(cell.interval), cell.note].map((note) => note && h("small", null, note)),
    );
  return h(
    "div.scroll",
    null,
    h(
      "table",
      null,
      h("thead", null, line("th", columns)),
      h("tbody", null, ...shown.map((row) => line("td", row.map(content)))),
    ),
    toggle,
    more > 0 && shown === rows && h("p.muted", null, `And ${more.toLocaleString("en")} more rows.`),
  );
}

function Slider({ name, label, value }) {
  const perform = React.useContext(Acting);
  const [moved, setMoved] = React.useState(value);
  React.useEffect(() => setMoved(value), [value]);
  const commit = () => moved !== value && perform(setting(name, moved));
  const input = { type: "range", min: 0.01, max: 0.99, step: 0.01, value: moved, onPointerUp: commit, onKeyUp: commit };
  return h(
    "label.control",
    null,
    label,
    h("input", { ...input, onChange: (event) => setMoved(+event.target.value) }),
    moved.toFixed(2),
  );
}

function Choice({ name, label, options, value }) {
  const perform = React.useContext(Acting);
  const onChange = ({ target }) => (target.blur(), perform(setting(name, target.value)));
  return h(
    "label.control",
    null,
    label,
    h("select", { name, value, onChange }, ...options.map((option) => h("option", { value: option }, option))),
  );
}

function Section({ title, about, folded, blocks }) {
  const [open, setOpen] = React.useState(false);
  if (!folded) return h("section", null, h("h3", null, title, about && h("small", null, about)), ...draw(blocks));
  const onToggle = (event) => setOpen(event.currentTarget.open);
  return h("details", { onToggle }, h("summary", null, title), open && h("div.stack", null, ...draw(blocks)));
}

const BLOCKS = {
  bars: Bars,
  button: ({ cell, label, primary }) => h(Mark, { cell, is: ["button", primary && "primary"] }, label),
  choice: Choice,
  columns: ({ blocks }) => h("div.columns", null, ...draw(blocks)),
  crops: Crops,
  matrix: Matrix,
  meter: ({ label, done, total }) =>
    h(
      "div.meter",
      null,
      label && h("span", null, label),
      label &&
        done > 0 &&
        h(
          "small",
          null,
          [done, total]
            .filter(Boolean)
            .map((n) => n.toLocaleString("en"))
            .join(" of "),
        ),
      h(
        "div.track",
        { role: "progressbar", is: [!total && "endless"] },
        h("i.fill", { style: total ? { width: `${(100 * done) / total}%` } : {} }),
      ),
    ),
  notice: ({ text, tone, blocks = [] }) =>
    h(
      "div.notice",
      { is: [tone], role: tone === "error" ? "alert" : "status" },
      h("span", null, text),
      ...draw(blocks),
    ),
  plot: Plot,
  row: ({ blocks }) => blocks.length > 0 && h("div.row", null, ...draw(blocks)),
  section: Section,
  slider: Slider,
  table: Table,
  text: ({ text, muted }) => h("p", { is: [muted && "muted"] }, text),
  tiles: ({ cells }) =>
    h(
      "div.tiles",
      null,
      ...cells.map((cell) =>
        h(Mark, { cell, is: ["tile", cell.alarm && "error"] }, h("b", null, cell.text), h("small", null, cell.label)),
      ),
    ),
};

function PanelPage({ page }) {
  const [send, busy] = usePanel(page);
  const [showing, setShowing] = React.useState();
  const filtered = recoil.useRecoilValue(state.view).length > 0;
  const setThreshold = recoil.useSetRecoilState(threshold);
  const jobs = React.useRef(0);

  useListener("wildfo-changed", () => send("on_load"));
  React.useEffect(() => void (page.outdated && send("on_refresh")), [page.outdated]);
  React.useEffect(() => (setThreshold(page.threshold ?? null), () => setThreshold(null)), [page.threshold]);
  React.useEffect(() => {
    // A job that no dialog follows has ended.
    if (page.jobs < jobs.current && !document.querySelector(".wf-output")) operators.executeOperator("reload_dataset");
    jobs.current = page.jobs;
    const timer = page.jobs > 0 && !busy && setTimeout(() => send("on_poll"), POLL_MILLISECONDS);
    return () => clearTimeout(timer);
  }, [page.jobs, busy]);

  const perform = (action, title) => {
    if (action.event) return send(action.event, action.params);
    setShowing(action.show && title);
    // A panel speaks of the whole dataset, so its forms start from that, whatever the last click has put in the grid.
    return action.show
      ? send("on_show", { which: action.show })
      : act(action.prompt ? { ...action, params: { images: "dataset", ...action.params } } : action);
  };
  return h(
    Acting.Provider,
    { value: perform },
    h(
      "div.page.panel",
      { "aria-busy": (busy && !page.jobs) || !!page.outdated },
      ...draw(page.blocks),
      showing &&
        filtered &&
        h(
          "div.showing",
          null,
          h("span", null, `Showing: ${showing}`),
          h("button.link", { onClick: () => operators.executeOperator("clear_view") }, "Show all"),
        ),
    ),
  );
}

function Output({ page }) {
  React.useEffect(announceChange, [page.outcome]);
  React.useEffect(() => {
    // Once the dialog is closed, further progress would open it again. The job itself goes on.
    const stopFollowing = () => document.querySelector(".wf-output") || operators.abortOperationsByURI(page.following);
    return () => void (page.following && setTimeout(stopFollowing));
  }, [page.following]);
  const perform = (action) => {
    if (!page.following && !action.download)
      [...document.querySelectorAll("[data-cy=operators-prompt-view-modal] button")].at(-1)?.click(); // Done.
    act(action);
  };
  return h(
    Acting.Provider,
    { value: perform },
    h(
      "div.page.output",
      { "data-outcome": page.outcome },
      page.title && h("h2", null, page.title),
      ...draw(page.blocks),
    ),
  );
}

export default ({
  schema: {
    view: { page },
  },
}) => h(page.panel ? PanelPage : Output, { page });
