// One image's pixels. They arrive in square tiles of 16 bits, at the size that the screen needs.

let greys = new Uint32Array(65536);

/** Both are shares of the image's whole range. */
export function setWindow(level, width) {
  greys = greys.map((_, value) => {
    const grey = Math.round(255 * Math.min(Math.max((value / 65535 - level) / width + 0.5, 0), 1));
    return 0xff000000 | (grey * 0x010101);
  });
}

export class Tiles {
  #tiles = new Map();
  problem = "";

  constructor(view, side, onArrival) {
    Object.assign(this, { view, side, onArrival });
    this.coarsest = Math.max(Math.ceil(Math.log2(Math.max(...view.size.map((mm, axis) => mm / view.pixel[axis])) / side)), 0);
  }

  /** The coarsest that has a pixel for each of the screen's. */
  levelFor(dotsPerMm) {
    const halvings = Math.log2(1 / (dotsPerMm * Math.max(...this.view.pixel)));
    return Math.min(Math.max(Math.floor(halvings + 0.01), 0), this.coarsest);
  }

  /** Those that cover a box in mm, each with its own box. */
  within([left, top, right, bottom], level) {
    const [width, height] = this.view.pixel.map(mm => mm * this.side * 2 ** level), found = [];
    for (let row = Math.max(Math.floor(top / height), 0); row * height < Math.min(bottom, this.view.size[1]); row++) {
      for (let column = Math.max(Math.floor(left / width), 0); column * width < Math.min(right, this.view.size[0]); column++) {
        const name = `${level}/${column}/${row}`;
        const box = [column * width, row * height, (column + 1) * width, (row + 1) * height];
        found.push(this.#tiles.get(name) ?? this.#tiles.set(name, { name, box }).get(name));
      }
    }
    return found;
  }

  async load(tile) {
    if (tile.isAskedFor) return;
    tile.isAskedFor = true;
    try {
      const response = await fetch(`/images/${this.view.imageId}/tiles/${tile.name}`, { headers: { Accept: "application/json" } });
      if (!response.ok) throw new Error(response.status === 401 ? "Your login has lapsed." : (await response.json()).error);
      tile.values = new Uint16Array(await response.arrayBuffer());
    } catch (error) {
      this.problem = `Not all of this image could be loaded. ${error.message} Reload the page.`;
    }
    this.onArrival();
  }

  /** The tile under the present window and level. */
  picture(tile) {
    if (tile.greys !== greys) {
      const pixels = new ImageData(this.side, this.side), words = new Uint32Array(pixels.data.buffer);
      for (let index = 0; index < words.length; index++) words[index] = greys[tile.values[index]];
      tile.canvas ??= new OffscreenCanvas(this.side, this.side);
      tile.canvas.getContext("2d").putImageData(pixels, 0, 0);
      tile.greys = greys;
    }
    return tile.canvas;
  }
}
