// The charts of page.py. Every mark is a button.
import { Acting, Dot, h, Mark, picture, range, React, useFold } from "./parts.js";

const percent = (share) => `${100 * share}%`;

const Legend = ({ series }) =>
  h(
    "div.legend",
    null,
    ...series.filter(([name]) => name).map(([name, colour]) => h("span", null, h(Dot, { colour }), name)),
  );

export function Bars({ series, rows, stacked, max, wide, legend = true }) {
  const [shown, toggle] = useFold(rows);
  const total = (cells) => cells.reduce((sum, cell) => sum + (cell.value ?? 0), 0);
  const lengths = rows.flatMap(({ cells }) => (stacked ? total(cells) : cells.map((cell) => cell.value ?? 0)));
  const scale = max ?? Math.max(...lengths, 1);
  const fill = (cell, index) => ({ width: percent((cell.value ?? 0) / scale), background: series[index][1] });

  const stack = ({ name, cells }) => [
    h(
      "div.track",
      null,
      ...cells.map(
        (cell, index) =>
          cell.value > 0 && h(Mark, { cell, is: ["fill"], style: fill(cell, index), "data-count": cell.value }),
      ),
    ),
    h(Mark, { cell: name, is: ["value"] }, total(cells).toLocaleString("en")),
  ];
  const single = (cell, index) => [
    h(
      Mark,
      { cell, is: ["track", "thin"] },
      h("i.fill", { style: fill(cell, index) }),
      range(cell.interval) &&
        h("i.whisker", {
          title: `95%: ${range(cell.interval)}`,
          style: { left: percent(cell.interval[0] / scale), right: percent(1 - cell.interval[1] / scale) },
        }),
    ),
    h(Mark, { cell, is: ["value"] }, cell.text, cell.note && h("small", null, cell.note)),
  ];
  return h(
    "div",
    null,
    legend && h(Legend, { series }),
    h(
      "div.bars",
      { is: [wide && "wide"] },
      ...shown.map((row) =>
        h(
          "div.bar",
          null,
          h(
            Mark,
            { cell: row.name, is: ["name"], style: { gridRow: `span ${stacked ? 1 : series.length}` } },
            row.name.text,
            row.name.note && h("small", null, row.name.note),
          ),
          ...(stacked ? stack(row) : row.cells.flatMap(single)),
        ),
      ),
    ),
    toggle,
  );
}

export function Matrix({ across, down, counts, shares, diagonal, per_row: perRow, unit }) {
  const perform = React.useContext(Acting);
  const [rows, toggle] = useFold(diagonal ? [] : down);
  const which = (head) => head.on?.show ?? head.key;
  const words = (head) => head.title ?? head.text;
  const largest = counts.reduce((most, row) => Math.max(most, ...row), 1);
  const dense = across.length > 14;

  const cells = (head, y) => {
    const whole = shares ? counts[y].reduce((a, b) => a + b) : perRow ? Math.max(...counts[y]) : largest;
    return counts[y].map((count, x) => {
      if (!count) return h("i.cell");
      const title = `${words(head)}, ${words(across[x])}: ${count.toLocaleString("en")} ${unit}`;
      const share = count / whole;
      const shade = perRow ? share : Math.sqrt(share); // The root keeps rare cells in sight.
      return h(
        "button.cell.mark",
        {
          title,
          is: [diagonal && x !== y && "wrong", shade > 0.6 && "strong"],
          style: { "--shade": percent(0.18 + 0.82 * shade) },
          onClick: () => perform({ show: { ...which(head), ...which(across[x]) } }, title),
        },
        shares && !dense && (Math.round(100 * share) || "<1"),
      );
    });
  };
  const columns = `max-content repeat(${across.length}, minmax(${diagonal ? "9px, 64px" : "4px, 1fr"}))`;
  return h(
    "div",
    null,
    h(
      "div.matrix",
      { is: [diagonal && "square", dense && "dense"], style: { gridTemplateColumns: columns } },
      h("i"),
      ...across.map((cell) => h(Mark, { cell, is: ["head", across.length > 6 && diagonal && "upright"] }, cell.text)),
      ...(diagonal ? down : rows).flatMap((cell, y) => [h(Mark, { cell, is: ["name"] }, cell.text), ...cells(cell, y)]),
    ),
    toggle,
  );
}

/** About four round numbers between two ends. */
function ticks(low, high) {
  const rough = (high - low) / 4;
  const step = [1, 2, 2.5, 5, 10].map((n) => n * 10 ** Math.floor(Math.log10(rough))).find((n) => n >= rough * 0.999);
  const first = Math.ceil(low / step - 1e-9);
  return Array.from(
    { length: Math.floor(high / step + 1e-9) - first + 1 },
    (_, at) => +((first + at) * step).toPrecision(10),
  );
}

export function Plot({ x, y, series, x_range: xRange, y_range: yRange, aspect, from_zero: fromZero }) {
  const perform = React.useContext(Acting);
  const [width, height, left, top, right, bottom] = [320, 220, 54, 8, 312, 186];
  const points = series.flatMap(({ points, colour }) => points.map((point) => ({ ...point, colour })));
  const extent = (axis) => [Math.min, Math.max].map((end) => end(...points.map((point) => point[axis])));
  const around = ([low, high], span) => [(low + high - span) / 2, (low + high + span) / 2];
  const [xs, ys] = [extent("x"), extent("y")];
  if (aspect) {
    const shape = (right - left) / (bottom - top) / aspect;
    const span = 1.3 * Math.max(ys[1] - ys[0], (xs[1] - xs[0]) / shape, 0.001);
    [xRange, yRange] = [around(xs, span * shape), around(ys, span)];
  } else if (fromZero) {
    [xRange, yRange] = [[0, 1.25 * xs[1]], around(ys, Math.max(1.8 * (ys[1] - ys[0]), 0.05))];
  }
  const X = (value) => left + ((right - left) * (value - xRange[0])) / (xRange[1] - xRange[0]);
  const Y = (value) => bottom - ((bottom - top) * (value - yRange[0])) / (yRange[1] - yRange[0]);
  const text = (words, x, y, props) => h("text", { x, y, textAnchor: "middle", ...props }, words);

  return h(
    "div",
    null,
    h(Legend, { series: series.map(({ name, colour }) => [name, colour]) }),
    h(
      "svg.plot",
      { viewBox: `0 0 ${width} ${height}` },
      ...ticks(...xRange).flatMap((at) => [
        h("line", { x1: X(at), x2: X(at), y1: top, y2: bottom }),
        text(at, X(at), bottom + 14),
      ]),
      ...ticks(...yRange).flatMap((at) => [
        h("line", { x1: left, x2: right, y1: Y(at), y2: Y(at) }),
        text(at, left - 4, Y(at) + 3, { textAnchor: "end" }),
      ]),
      text(x, (left + right) / 2, height - 4),
      text(y, -(top + bottom) / 2, 9, { transform: "rotate(-90)" }),
      ...series.map(
        ({ line, colour }) =>
          line && h("polyline", { stroke: colour, points: line.map(([x, y]) => `${X(x)},${Y(y)}`).join(" ") }),
      ),
      ...points.map((point) => {
        const r = point.size === undefined ? 5 : (points.length > 15 ? 0.55 : 1) * (3 + 6 * Math.sqrt(point.size));
        const [cx, cy] = [X(point.x), Y(point.y)];
        return h(
          "g",
          { role: "button", onClick: () => perform(point.on, point.title) },
          h("title", null, point.title),
          h("circle", { cx, cy, r, fill: point.colour }),
          points.length <= 15 && text(point.text, cx, cy - r - 3, { is: ["label"] }),
        );
      }),
    ),
  );
}

/** A cut of 3 by 2 from each picture, around the box. */
export function Crops({ crops, faded, ...cell }) {
  return h(
    Mark,
    { cell, is: ["crops", faded && "faded"] },
    ...crops.map(({ filepath, xywh, ...size }) => {
      const [width, height] = [size.width ?? 4, size.height ?? 3];
      const [x, y, w, tall] = xywh.map((share, at) => share * (at % 2 ? height : width));
      const across = Math.min(1.6 * Math.max(w, 1.5 * tall), width);
      const start = (middle, length, whole) => Math.max(Math.min(middle - length / 2, whole - length), 0);
      const cut = [start(x + w / 2, across, width), start(y + tall / 2, across / 1.5, height), across, across / 1.5];
      return h(
        "svg",
        { viewBox: cut.join(" ") },
        h("image", { href: picture(filepath), width, height, preserveAspectRatio: "none" }),
        h("rect", { x, y, width: w, height: tall }),
      );
    }),
  );
}
