// A map in Web Mercator, drawn as SVG. Positions are [lat, lon]; world points are [x, y] in the unit square.

const EQUATOR_KM = 40075;
const TILE = 256;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const RADIANS = Math.PI / 180;

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const wrapped = (x) => x - Math.round(x);
const toWorld = ([lat, lon]) => [lon / 360 + 0.5, 0.5 - Math.asinh(Math.tan(clamp(lat, -85, 85) * RADIANS)) / 2 / Math.PI];
const toPosition = ([x, y]) => [Math.atan(Math.sinh((0.5 - y) * 2 * Math.PI)) / RADIANS, wrapped(x - 0.5) * 360];

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

export const label = (place) => place.name ?? place.place;
export const located = (places) => places.filter((place) => place.lat != null && place.lon != null);

export class PlaceMap {
  centre = [0.5, 0.5];
  zoom = 2;
  layers = { others: [], past: [], listed: [], near: null, radius: 1, tiles: false };

  constructor(svg, onPick) {
    this.svg = svg;
    new ResizeObserver(() => this.draw()).observe(svg);
    let drag = null;
    svg.addEventListener("pointerdown", (event) => {
      drag = { x: event.clientX, y: event.clientY, travelled: 0 };
      svg.setPointerCapture(event.pointerId);
    });
    svg.addEventListener("pointermove", (event) => {
      if (!drag) return;
      const [dx, dy] = [drag.x - event.clientX, drag.y - event.clientY];
      drag = { x: event.clientX, y: event.clientY, travelled: drag.travelled + Math.hypot(dx, dy) };
      this.pan(dx, dy);
    });
    svg.addEventListener("pointercancel", () => (drag = null));
    svg.addEventListener("pointerup", (event) => {
      const box = svg.getBoundingClientRect();
      const offset = [event.clientX - box.x - box.width / 2, event.clientY - box.y - box.height / 2];
      if (drag && drag.travelled < 5) onPick(toPosition(this.centre.map((at, axis) => at + offset[axis] / this.size)));
      drag = null;
    });
    svg.addEventListener("keydown", (event) => {
      if (event.key in ARROWS) this.pan(...ARROWS[event.key].map((step) => 60 * step));
      else if (["+", "=", "-"].includes(event.key)) this.zoomBy(event.key === "-" ? -1 : 1);
      else if (event.key === "Enter") onPick(toPosition(this.centre));
      else return;
      event.preventDefault();
    });
  }

  get size() {
    return TILE * 2 ** this.zoom;
  }

  pan(dx, dy) {
    this.centre = [this.centre[0] + dx / this.size, clamp(this.centre[1] + dy / this.size, 0, 1)];
    this.draw();
  }

  zoomBy(steps) {
    this.zoom = clamp(this.zoom + steps, 1, 19);
    this.draw();
  }

  // Frame the recommendations and most of the user's places; one far journey should not shrink the rest to a dot.
  frame(past, listed) {
    const [own, wanted] = [past, listed].map((places) => located(places).map(({ lat, lon }) => toWorld([lat, lon])));
    const points = wanted.length ? wanted : own;
    if (!points.length) return;
    const offset = ([x, y]) => [wrapped(x - points[0][0]), y - points[0][1]];
    const closest = own.map(offset).sort((a, b) => Math.hypot(...a) - Math.hypot(...b));
    const kept = [...points.map(offset), ...closest.slice(0, Math.ceil(0.8 * closest.length))];
    const spans = [0, 1].map((axis) => [Math.min, Math.max].map((end) => end(...kept.map((point) => point[axis]))));
    const room = [this.svg.clientWidth, this.svg.clientHeight];
    this.centre = spans.map(([low, high], axis) => points[0][axis] + (low + high) / 2);
    this.zoom = clamp(Math.log2(Math.min(...spans.map(([low, high], axis) => (room[axis] - 70) / (high - low))) / TILE), 1, 16);
  }

  show(layers) {
    Object.assign(this.layers, layers);
    this.draw();
  }

  light(rank) {
    for (const pin of this.svg.querySelectorAll(".listed")) pin.classList.toggle("lit", pin.dataset.rank === `${rank}`);
  }

  pixel(position) {
    const [x, y] = toWorld(position);
    return [wrapped(x - this.centre[0]) * this.size + this.middle[0], (y - this.centre[1]) * this.size + this.middle[1]];
  }

  pixelsPerKm(lat) {
    return this.size / EQUATOR_KM / Math.cos(lat * RADIANS);
  }

  draw() {
    const { others, past, listed, near, radius, tiles } = this.layers;
    this.middle = [this.svg.clientWidth / 2, this.svg.clientHeight / 2];
    const circle = (position, r, kind, ...children) => {
      const [cx, cy] = this.pixel(position);
      return shape("circle", { cx, cy, r, class: kind }, ...children);
    };
    const visit = (place) =>
      circle([place.lat, place.lon], 4 + Math.log2(place.checkins), "past", shape("title", {}, label(place)));
    const pin = (place) =>
      shape(
        "g",
        { class: "listed", "data-rank": place.rank, transform: `translate(${this.pixel([place.lat, place.lon])})` },
        shape("title", {}, label(place)),
        shape("circle", { r: 12 }),
        shape("text", {}, place.rank),
      );
    this.svg.replaceChildren(
      ...(tiles ? this.tiles() : []),
      shape("path", { class: "other", d: others.map((position) => `M${this.pixel(position)}h0`).join("") }),
      ...(near ? [circle(near, radius * this.pixelsPerKm(near[0]), "reach")] : []),
      ...located(past).map(visit),
      ...located(listed).reverse().map(pin),
      shape("path", { class: "centre", d: `M${this.middle}m-9,0h18m-9,-9v18` }),
      ...this.scale(),
    );
  }

  scale() {
    const perKm = this.pixelsPerKm(toPosition(this.centre)[0]);
    const km = 10 ** Math.floor(Math.log10(220 / perKm));
    const y = 2 * this.middle[1] - 12;
    const words = km < 1 ? `${Math.round(km * 1000)} m` : `${km} km`;
    return [
      shape("path", { class: "rule", d: `M12,${y - 5}v5h${km * perKm}v-5` }),
      shape("text", { class: "scale", x: 17, y: y - 5 }, words),
    ];
  }

  *tiles() {
    const level = Math.round(this.zoom);
    const count = 2 ** level;
    const side = this.size / count;
    const [left, top] = this.centre.map((at, axis) => at * this.size - this.middle[axis]);
    for (let column = Math.floor(left / side); column * side < left + 2 * this.middle[0]; column++) {
      for (let row = Math.max(0, Math.floor(top / side)); row < count && row * side < top + 2 * this.middle[1]; row++) {
        const href = `https://tile.openstreetmap.org/${level}/${((column % count) + count) % count}/${row}.png`;
        yield shape("image", { href, x: column * side - left, y: row * side - top, width: side + 0.5, height: side + 0.5 });
      }
    }
  }
}
