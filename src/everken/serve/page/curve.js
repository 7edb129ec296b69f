// The learning curve: accuracy against the number of examples a class.
import { h } from "./dom.js";
import { panel, quiet } from "./widgets.js";
import { counted, noun, percent } from "./words.js";

const [WIDTH, HEIGHT, SIDE, TOP, FOOT] = [300, 140, 22, 22, 34];
const WORTH_MORE = 0.01;

function chart(steps, description) {
  const accuracies = steps.map(({ accuracy }) => accuracy);
  const [high, most] = [Math.max(...accuracies), Math.log(steps.at(-1).shots)];
  const span = Math.max(high - Math.min(...accuracies), 0.1);
  const points = steps.map(({ shots, accuracy }) => ({
    x: SIDE + ((WIDTH - 2 * SIDE) * Math.log(shots)) / most,
    y: TOP + ((HEIGHT - TOP - FOOT) * (high - accuracy)) / span,
  }));
  const isLabelled = (place) => steps.length <= 7 || (steps.length - 1 - place) % 2 === 0;
  const mark = ({ x, y }, place) => [
    h("circle", { cx: x, cy: y, r: 3.5 }),
    isLabelled(place) && h("text", { x, y: y - 8 }, percent(steps[place].accuracy)),
    isLabelled(place) && h("text", { x, y: HEIGHT - 6, class: "axis" }, steps[place].shots),
  ];
  return h(
    "svg",
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": description },
    h("line", { x1: 0, x2: WIDTH, y1: HEIGHT - 22, y2: HEIGHT - 22 }),
    h("polyline", { points: points.map(({ x, y }) => `${x},${y}`).join(" ") }),
    points.flatMap(mark),
  );
}

export function curveView(model, steps) {
  const frame = (...children) =>
    panel("curve", "Learning curve", h("h2", {}, "Learning curve"), ...children);
  if (steps.length < 2) return frame(quiet(`It needs more ${noun(model)}s in each class.`));
  const told = ({ shots, accuracy }) => `${percent(accuracy)} with ${counted(shots, noun(model))}`;
  const rises = steps.at(-1).accuracy - steps.at(-2).accuracy >= WORTH_MORE;
  return frame(
    chart(steps, steps.map(told).join(", ")),
    quiet(
      `Accuracy with so many ${noun(model)}s a class, on ones unlike any that it saw`,
      model.tuned ? ", without the tuning. " : ". ",
      rises ? "It is still rising." : "It has levelled off.",
    ),
  );
}
