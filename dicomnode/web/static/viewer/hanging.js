// All the panes together, at one scale, and what the mouse does in them.

import { Pane } from "./pane.js";

const CLOSE_UP_MM = 50, MOST_DOTS_A_PIXEL = 8, CLICKED_DIAMETER_MM = 10;

export class Hanging {
  #frame = 0;
  #isWhole = true;

  /** `on` takes what the reader does here: a change of the window, and a circle around a lesion. */
  constructor(element, state, marksOf, on) {
    Object.assign(this, { element, state, marksOf, on });
    this.panes = state.exam.views.map((view, index) => new Pane(view, index % 2, state.exam.tile, () => this.draw()));
    element.append(...this.panes.map(pane => pane.element));
    this.panes.filter(pane => pane.view).forEach(pane => this.#listenTo(pane));
    this.show(this.panes);
    new ResizeObserver(() => this.#isWhole ? this.show(this.shown) : this.draw()).observe(element);
  }

  get #withImages() {
    return this.shown.filter(pane => pane.view);
  }

  draw() {
    cancelAnimationFrame(this.#frame);
    this.#frame = requestAnimationFrame(() => this.#withImages.forEach(pane => pane.draw(this.state, this.marksOf(pane.view))));
  }

  /** Whole breasts, in the number of columns that makes them largest. */
  show(panes) {
    this.shown = panes;
    this.#isWhole = true;
    for (const pane of this.panes) pane.element.hidden = !panes.includes(pane);
    const scaleIn = size => Math.min(...this.#withImages.map(pane => pane.fittingScale(size)), 100);
    const withColumns = count => scaleIn([this.element.clientWidth / count, this.element.clientHeight / Math.ceil(panes.length / count)]);
    const columns = [2, 4, 6, 8].map(count => Math.min(count, panes.length))
      .reduce((best, count) => withColumns(count) > withColumns(best) ? count : best);
    this.element.style.gridTemplateColumns = `repeat(${columns}, minmax(0, 1fr))`;
    this.state.scale = this.wholeScale = panes.length ? scaleIn(panes[0].size) : 1;
    this.#withImages.forEach(pane => pane.showWhole(this.state.scale));
    this.draw();
  }

  /** A close-up of the lesion in each view of its breast. A view that has no mark of it shows the same depth. */
  showLesion(mark, marksOfLesion) {
    const own = this.panes.find(pane => pane.view?.key === mark.view);
    const ofBreast = this.panes.filter(pane => pane === own || (own.view.side && pane.view?.side === own.view.side));
    this.show(ofBreast);
    const reach = Math.max(...mark.outline.map(([x, y]) => Math.hypot(x - mark.centre[0], y - mark.centre[1])));
    this.#setScale(Math.min(...own.size) / Math.max(5 * reach, CLOSE_UP_MM));
    const [nipple] = own.view.nippleLine ?? [];
    for (const pane of ofBreast) {
      const there = marksOfLesion.find(each => each.view === pane.view.key);
      const depth = nipple && pane.view.nippleLine && Math.hypot(mark.centre[0] - nipple[0], mark.centre[1] - nipple[1]);
      pane.centre = there?.centre ?? (depth ? pane.atDepth(depth) : pane.nearestInBreast(pane.centre));
    }
  }

  /** The point under the mouse stays there. Other panes zoom towards their middles. */
  zoom(factor, under, at) {
    const before = this.state.scale, fixed = under?.toImage(at, before);
    this.#setScale(before * factor);
    for (const pane of this.#withImages) {
      const anchor = pane === under ? fixed : pane.nearestInBreast(pane.centre);
      pane.centre = pane.centre.map((mm, axis) => anchor[axis] + (mm - anchor[axis]) * before / this.state.scale);
    }
  }

  /** Of the finest view. */
  showActualPixels() {
    this.zoom(this.#actualScale / this.state.scale);
  }

  get #actualScale() {
    return 1 / devicePixelRatio / Math.min(...this.#withImages.map(pane => Math.max(...pane.view.pixel)));
  }

  #setScale(scale) {
    const least = Math.min(this.wholeScale / 2, this.#actualScale);
    this.state.scale = Math.min(Math.max(scale, least), MOST_DOTS_A_PIXEL * this.#actualScale);
    this.#isWhole = false;
    this.draw();
  }

  #listenTo(pane) {
    const { element } = pane, { state } = this;
    const place = event => {
      const { left, top } = element.getBoundingClientRect();
      return [event.clientX - left, event.clientY - top];
    };
    let drag = null;
    element.oncontextmenu = event => event.preventDefault();
    element.ondblclick = () => this.show(this.shown.length > 1 ? [pane] : this.panes);
    element.addEventListener("wheel", event => {
      event.preventDefault();
      this.zoom(Math.exp(-Math.max(Math.min(event.deltaY * (event.deltaMode ? 40 : 1), 200), -200) / 450), pane, place(event));
    }, { passive: false });
    element.onpointerdown = event => {
      element.setPointerCapture(event.pointerId);
      drag = { last: place(event), setsWindow: event.button === 2 || event.shiftKey };
      if (state.adding && !drag.setsWindow) state.circle = { pane, centre: pane.toImage(drag.last, state.scale), radius: 0 };
    };
    element.onpointermove = event => {
      if (!drag) return;
      const [x, y] = place(event), [across, down] = [x - drag.last[0], y - drag.last[1]];
      drag.last = [x, y];
      if (drag.setsWindow) {
        this.on.window(down / 600, across / 400);
      } else if (state.circle) {
        const [mmX, mmY] = pane.toImage([x, y], state.scale);
        state.circle.radius = Math.hypot(mmX - state.circle.centre[0], mmY - state.circle.centre[1]);
      } else {
        pane.centre = [pane.centre[0] - pane.sign * across / state.scale, pane.centre[1] - down / state.scale];
        this.#isWhole &&= !across && !down;
      }
      this.draw();
    };
    element.onpointerup = element.onpointercancel = event => {
      const { circle } = state;
      drag = state.circle = null;
      if (circle && event.type === "pointerup") {
        this.on.circle(pane.view, circle.centre, circle.radius < 1 ? CLICKED_DIAMETER_MM : Math.min(2 * circle.radius, 200));
      }
    };
  }
}
