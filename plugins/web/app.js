// What the App loads. It is written by hand and needs no build: the App provides React and its own hooks.
(() => {
  const { React, __foo__: operators, __fop__: plugins, __fos__: state, __fosp__: spaces } = window;
  const PLUGIN = "@wildfo/wildfo";
  const COMPONENTS = { WildfoPage: "page", WildfoReview: "review", WildfoMenu: "menu", WildfoZones: "zones" };
  const url = (file) => new URL(file, script).href;
  const script = document.currentScript.src;

  // Only this file's address changes with its content, so the others are checked against the browser's cache first.
  const files = ["style.css", "parts.js", "charts.js", ...Object.values(COMPONENTS).map((name) => `${name}.js`)];
  const checked = Promise.all(files.map((file) => fetch(url(file), { cache: "no-cache" }).then((got) => got.text())));
  checked.then(([css]) => document.head.append(Object.assign(document.createElement("style"), { textContent: css })));

  for (const [name, file] of Object.entries(COMPONENTS)) {
    const loaded = checked.then(() => import(url(`${file}.js`)));
    const Lazy = React.lazy(() => loaded);
    const component = (props) => React.createElement(React.Suspense, null, React.createElement(Lazy, props));
    plugins.registerComponent({ name, component, type: plugins.PluginComponentType.Component, activator: () => true });
  }

  const beside = (id, type) => ({
    id: `${id}-space`,
    type: "panel-container",
    activeChild: id,
    children: [{ id, type, pinned: id === "image", children: [] }],
  });
  const REVIEW_LAYOUT = {
    id: "root",
    type: "panel-container",
    layout: "horizontal",
    sizes: [0.73, 0.27],
    children: [beside("image", "fo-sample-modal-plugin"), beside("wildfo-review", "wildfo_review")],
  };

  const run = (operator, params) =>
    new Promise((callback) => operators.executeOperator(operator, params, { callback }));
  const changed = () => window.dispatchEvent(new Event("wildfo-changed"));

  /** Resolves once the App has drawn a change that it makes in its own time, or has had a minute for it. */
  async function until(condition) {
    for (let tries = 0; tries < 1200 && !(await condition()); tries++) await new Promise((on) => setTimeout(on, 50));
  }

  /** Carries out an action of page.py that needs no panel. */
  class Act extends operators.Operator {
    get config() {
      return new operators.OperatorConfig({ name: "act", label: "wildfo", unlisted: true });
    }

    // Only an operator in JavaScript can place a component of its own.
    async resolvePlacement() {
      const { Placement, Places, ComponentView } = operators.types;
      return new Placement(Places.HEADER_ACTIONS, new ComponentView("WildfoMenu"));
    }

    useHooks() {
      return {
        prompt: operators.usePromptOperatorInput(),
        setModalSpaces: spaces.useSpaces(state.constants.FIFTYONE_MODAL_SPACES_ID).updateSpaces,
        read: window.recoil.useRecoilCallback(
          ({ snapshot }) =>
            (atom) =>
              snapshot.getLoadable(atom).valueMaybe(),
        ),
      };
    }

    // It does not wait: the App starts an unfinished operator again when it moves to another page.
    async execute({ params, hooks }) {
      this.carryOut(params, hooks);
    }

    async carryOut(action, hooks) {
      if (action.prompt) hooks.prompt(action.prompt, action.params, { callback: changed });
      if (action.execute) operators.executeOperator(action.execute, action.params);
      if (action.download) {
        const link = { href: state.getSampleSrc(action.download), download: action.name };
        Object.assign(document.createElement("a"), link).click();
      }
      if (action.dataset) {
        operators.executeOperator("open_dataset", { dataset: action.dataset });
        await until(
          () => hooks.read(state.datasetName) === action.dataset && document.querySelector("[data-cy=fo-grid]"),
        );
      }
      if (action.view) {
        const kinds = (view) => JSON.stringify(view?.map((stage) => [stage._cls, stage._uuid]));
        await run("set_view", { view: action.view });
        await until(() => kinds(hooks.read(state.view)) === kinds(action.view));
      }
      if (action.spaces) await run("set_spaces", { spaces: action.spaces });
      if ("review" in action) {
        hooks.setModalSpaces(REVIEW_LAYOUT);
        if (action.review) await run("open_sample", { id: action.review });
      }
    }
  }
  operators.registerOperator(Act, PLUGIN);

  // While no dataset is open the App has no place for a plugin's menu or panel, so the first step gets its own button.
  const start = Object.assign(document.createElement("button"), {
    className: "wf-start",
    hidden: true,
    textContent: "Import camera-trap images with wildfo",
    onclick: () => operators.executeOperator(`${PLUGIN}/act`, { prompt: `${PLUGIN}/import_source`, params: {} }),
  });
  document.body.append(start);
  setInterval(() => (start.hidden = location.pathname.includes("/datasets/")), 300);
})();
