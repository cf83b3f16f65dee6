// One view on the screen. Points are in mm on the upright image, and `scale` is in CSS pixels a mm.

import { html, svg } from "./elements.js";
import { Tiles } from "./tiles.js";

const LINE = 18, TOP = 34, MARGIN = 6;
const PAUSE_MS = 20;  // so that a turn of the wheel does not fetch every size on its way
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export class Pane {
  centre = [0, 0];
  #canvas = html("canvas");
  #overlay = svg("svg");
  #message = html("p", { class: "warning" });
  #fetching;

  constructor(view, isLeftBreast, tileSide, redraw) {
    this.view = view?.key ? view : null;
    this.sign = view?.isMirrored ? -1 : 1;
    this.tiles = this.view && new Tiles(view, tileSide, redraw);
    this.#message.textContent = !view ? "No such view." : view.key ? "" : `Not analysed: ${view.reason}`;
    const caption = html("figcaption", {}, view?.name ?? "");
    this.element = html("figure", { class: isLeftBreast ? "left-breast" : "" }, this.#canvas, this.#overlay, caption, this.#message);
  }

  get size() {
    return [this.element.clientWidth, this.element.clientHeight];
  }

  toScreen([x, y], scale) {
    const [width, height] = this.size;
    return [width / 2 + this.sign * (x - this.centre[0]) * scale, height / 2 + (y - this.centre[1]) * scale];
  }

  toImage([x, y], scale) {
    const [width, height] = this.size;
    return [this.centre[0] + this.sign * (x - width / 2) / scale, this.centre[1] + (y - height / 2) / scale];
  }

  /** The largest scale at which the whole breast fits into a pane of this size. */
  fittingScale([width, height]) {
    const [left, top, right, bottom] = this.view.box;
    return 0.97 * Math.min(width / (right - left), height / (bottom - top));
  }

  /** With the chest wall at the pane's edge, so that the two breasts hang back to back. */
  showWhole(scale) {
    const [left, top, right, bottom] = this.view.box, half = this.size[0] / 2 / scale;
    this.centre = [this.view.chestWallOnLeft ? left + half : right - half, (top + bottom) / 2];
  }

  /** Where to look for what lies this far from the nipple in the breast's other view. */
  atDepth(mm) {
    const [[x, y], [endX, endY]] = this.view.nippleLine, share = Math.min(mm / (Math.hypot(endX - x, endY - y) || 1), 1);
    return [x + share * (endX - x), y + share * (endY - y)];
  }

  nearestInBreast([x, y]) {
    const [left, top, right, bottom] = this.view.box;
    return [clamp(x, left, right), clamp(y, top, bottom)];
  }

  draw(state, marks) {
    if (!this.view || this.element.hidden) return;
    this.#drawPixels(state.scale);
    const points = outline => outline.map(point => this.toScreen(point, state.scale)).join(" "), shapes = [];
    if (state.showsMuscle && this.view.muscle) shapes.push(svg("polygon", { class: "muscle", points: points(this.view.muscle) }));
    if (state.showsMuscle && this.view.nippleLine) shapes.push(svg("polyline", { class: "muscle", points: points(this.view.nippleLine) }));
    if (state.circle?.pane === this) {
      const [cx, cy] = this.toScreen(state.circle.centre, state.scale);
      shapes.push(svg("circle", { cx, cy, r: state.circle.radius * state.scale }));
    }
    const labels = this.#labels(marks, state.scale);
    for (const mark of marks) {
      const classes = ["mark", mark.judgement ?? "", mark.weakness ? "weaker" : "", mark.id === state.current ? "current" : ""];
      const outline = svg("polygon", { points: points(mark.outline) });
      shapes.push(svg("g", { class: classes.join(" "), colour: state.exam.colours[mark.analysis] }, outline, ...labels.get(mark) ?? []));
    }
    this.#overlay.replaceChildren(...shapes);
  }

  #drawPixels(scale) {
    const dots = devicePixelRatio, [width, height] = this.size;
    Object.assign(this.#canvas, { width: Math.round(width * dots), height: Math.round(height * dots) });
    const [[x, top], [otherX, bottom]] = [[0, 0], [width, height]].map(corner => this.toImage(corner, scale));
    const box = [Math.min(x, otherX), top, Math.max(x, otherX), bottom], finest = this.tiles.levelFor(scale * dots);
    const wanted = this.tiles.within(box, finest), isWhole = wanted.every(tile => tile.values);
    const context = this.#canvas.getContext("2d");
    context.imageSmoothingEnabled = Math.round(100 * scale * dots * Math.max(...this.view.pixel)) !== 100;
    context.scale(this.sign, 1);
    // Coarser tiles stand in until the finest have come.
    for (let level = isWhole ? finest : this.tiles.coarsest; level >= finest; level--) {
      for (const tile of this.tiles.within(box, level).filter(each => each.values)) {
        const [[left, upper], [right, lower]] = [tile.box.slice(0, 2), tile.box.slice(2)]
          .map(corner => this.toScreen(corner, scale).map(at => Math.round(at * dots)));
        context.drawImage(this.tiles.picture(tile), this.sign * left, upper, Math.abs(right - left), lower - upper);
      }
    }
    this.element.setAttribute("aria-busy", !isWhole);
    Object.assign(this.element.dataset, { level: finest, scale });
    this.#message.textContent = this.tiles.problem;
    if (String(box) !== this.#fetching?.box) {
      clearTimeout(this.#fetching?.timer);
      this.#fetching = { box: String(box), timer: setTimeout(() => wanted.forEach(tile => this.tiles.load(tile)), PAUSE_MS) };
    }
  }

  /** They stand in one column on the nipple's side, a line each, so that none can cover another. */
  #labels(marks, scale) {
    const [width, height] = this.size, isOnRight = this.view.chestWallOnLeft === (this.sign > 0);
    const inSight = marks.map(mark => ({ mark, at: this.toScreen(mark.centre, scale) }))
      .filter(({ at: [x, y] }) => x >= 0 && x <= width && y >= 0 && y <= height)
      .sort((one, other) => one.mark.weakness - other.mark.weakness)
      .slice(0, Math.max(Math.floor((height - TOP) / LINE), 0))
      .sort((one, other) => one.at[1] - other.at[1]);
    let above = TOP - LINE;
    return new Map(inSight.map(({ mark, at }, index) => {
      const outline = mark.outline.map(point => this.toScreen(point, scale));
      const overMark = Math.min(...outline.map(([, y]) => y)) - LINE;
      const y = above = Math.min(Math.max(overMark, above + LINE), height - LINE * (inSight.length - index - 0.5));
      const x = isOnRight ? width - MARGIN : MARGIN, end = [isOnRight ? x - 7 * mark.caption.length : x + 7 * mark.caption.length, y];
      const distance = point => Math.hypot(point[0] - end[0], point[1] - end[1]);
      const nearest = outline.reduce((best, point) => distance(point) < distance(best) ? point : best, at);
      const text = svg("text", { x, y, "text-anchor": isOnRight ? "end" : "start" }, mark.caption);
      return [mark, [svg("polyline", { points: [nearest, end].join(" ") }), text]];
    }));
  }
}
