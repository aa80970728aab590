// What the components share. Text always goes in as React children, never as markup.
export const { React, recoil, __foo__: operators, __fos__: state } = window;
const FOLDED_ROWS = 12;

/** The Compare panel's threshold, while it differs from the runs' own. */
export const threshold = recoil.atom({ key: "wildfoThreshold", default: null });

/** Whether the Review panel is open. The boxes that it offers must then be the ones that are drawn. */
export const reviewing = recoil.atom({ key: "wildfoReviewing", default: false });

/** Gives `(action, title) => void` to everything on a page. */
export const Acting = React.createContext();

export const act = (action) => operators.executeOperator("@wildfo/wildfo/act", action);

/** An element, with its classes after dots as in "div.row". */
export function h(kind, props, ...children) {
  if (typeof kind !== "string") return React.createElement(kind, props, ...children);
  const [tag, ...classes] = kind.split(".");
  const className = [...classes, ...(props?.is ?? [])]
    .filter(Boolean)
    .map((name) => `wf-${name}`)
    .join(" ");
  return React.createElement(tag, { ...props, is: undefined, className }, ...children);
}

/** Has the open panels draw themselves anew. */
export const announceChange = () => void window.dispatchEvent(new Event("wildfo-changed"));

export const picture = (filepath) => state.getSampleSrc(filepath);

/** Something that can be clicked if its cell has an action. */
export function Mark({ cell, is = [], children, ...props }) {
  const perform = React.useContext(Acting);
  if (!cell.on) return h("span", { is, title: cell.title, ...props }, children);
  const title = cell.title ?? cell.text;
  return h("button.mark", { is, title, onClick: () => perform(cell.on, title), ...props }, children);
}

export const Dot = ({ colour }) => h("i.dot", { style: { background: colour } });

export const range = (interval) => (interval?.[0] == null ? null : interval.map((end) => end.toFixed(2)).join(" to "));

/** The first rows of a long list, and a button for the rest. */
export function useFold(rows) {
  const [open, setOpen] = React.useState(false);
  if (rows.length <= FOLDED_ROWS + 3) return [rows, null];
  const toggle = h("button.link", { onClick: () => setOpen(!open) }, open ? "Show fewer" : `Show all ${rows.length}`);
  return [open ? rows : rows.slice(0, FOLDED_ROWS), toggle];
}

export function useListener(type, listener, capture = false) {
  const latest = React.useRef();
  latest.current = listener;
  React.useEffect(() => {
    const call = (event) => latest.current(event);
    window.addEventListener(type, call, capture);
    return () => window.removeEventListener(type, call, capture);
  }, [type]);
}

/** `[send, busy]`, where `send(method, params)` calls a method of the page's panel. */
export function usePanel(page) {
  const trigger = operators.useTriggerPanelEvent();
  const [pending, setPending] = React.useState(0);
  const send = (method, params = {}) =>
    new Promise((answered) => {
      setPending((count) => count + 1);
      trigger(`${page.panel}#${method}`, params, false, () => answered(setPending((count) => count - 1)));
    });
  return [send, pending > 0];
}
