// Places on a Leaflet map. It asks for no tile until it is told to.

import { element } from "./dom.js";

const [PIN, CLOSEST_FRAME] = [26, 16];
const located = (places) => places.filter(({ lat, lon }) => typeof lat === "number" && typeof lon === "number");

export const label = (place) => place.name ?? place.category ?? `Place ${place.place}`;

export class PlaceMap {
  #map;
  #layers;
  #tiles;
  #pins = new Map();
  #here;
  #onPick;

  constructor(node, { onPoint, onPick, onTiles }) {
    const still = { zoomAnimation: false, fadeAnimation: false, markerZoomAnimation: false };
    this.#map = L.map(node, { maxZoom: 19, zoomSnap: 0.25, center: [0, 0], zoom: 1, ...still });
    this.#map.attributionControl.setPrefix("Leaflet");
    L.control.scale({ imperial: false }).addTo(this.#map);
    this.#layers = Object.fromEntries(
      ["others", "past", "here", "listed"].map((name) => [name, L.layerGroup().addTo(this.#map)]),
    );
    const credit = '© <a href="https://www.openstreetmap.org/copyright">OpenStreetMap</a> contributors';
    const template = node.dataset.tiles;
    this.#tiles = L.tileLayer(template, {
      maxZoom: 19,
      attribution: template.includes("openstreetmap.org") ? credit : "",
    });
    this.#tiles.on("tileerror", () => onTiles(false)).on("loading", () => onTiles(true));
    this.#onPick = onPick;
    const point = (position) =>
      onPoint([position.lat, position.wrap().lng].map((degrees) => Number(degrees.toFixed(5))));
    this.#map.on("click", ({ latlng }) => point(latlng)).on("zoomend", () => this.#spread());
    node.addEventListener(
      "keydown",
      ({ key, target }) => key === "Enter" && target === node && point(this.#map.getCenter()),
    );
  }

  showOthers(positions) {
    this.#map.invalidateSize();
    const dots = positions.map((position) => [position, position]);
    this.#layers.others
      .clearLayers()
      .addLayer(L.polyline(dots, { className: "other", interactive: false, smoothFactor: 0 }));
    if (positions.length) this.#map.fitBounds(positions, { animate: false });
  }

  showTiles(wanted) {
    wanted ? this.#tiles.addTo(this.#map) : this.#tiles.remove();
  }

  /** The view is moved to hold the list and the user's position. */
  show({ listed = [], past = [], here = null, withinKm = null }) {
    const { past: pastLayer, here: hereLayer, listed: listedLayer } = this.#layers;
    this.#here = here;
    for (const layer of [pastLayer, hereLayer, listedLayer]) layer.clearLayers();
    for (const place of located(past)) {
      const dot = L.circleMarker([place.lat, place.lon], {
        className: "past",
        radius: Math.min(3 + Math.sqrt(place.checkins), 11),
      });
      pastLayer.addLayer(dot.bindTooltip(element("span", {}, `${label(place)}: ${place.checkins} ×`)));
    }
    if (here && withinKm)
      hereLayer.addLayer(L.circle(here, { className: "reach", radius: 1000 * withinKm, interactive: false }));
    if (here) hereLayer.addLayer(L.circleMarker(here, { className: "here", radius: 9, interactive: false }));
    this.#pins = new Map(located(listed).map((place) => [place.rank, this.#pin(place)]));
    const points = [...located(listed).map(({ lat, lon }) => [lat, lon]), ...(here ? [here] : [])];
    this.#map.invalidateSize();
    if (points.length)
      this.#map.fitBounds(points, { padding: [2 * PIN, 2 * PIN], maxZoom: CLOSEST_FRAME, animate: false });
    this.#spread();
  }

  light(rank) {
    for (const [own, pin] of this.#pins) {
      pin.getElement().classList.toggle("lit", own === rank);
      own === rank ? pin.openTooltip() : pin.closeTooltip();
    }
    if (this.#pins.has(rank))
      this.#map.panInside(this.#pins.get(rank).getLatLng(), { padding: [PIN, PIN], animate: false });
  }

  #pin(place) {
    const icon = L.divIcon({ className: "pin", iconSize: [0, 0], html: element("span", {}, place.rank) });
    const pin = L.marker([place.lat, place.lon], { icon, keyboard: false }).on("click", () => this.#onPick(place));
    return pin
      .bindTooltip(element("span", {}, label(place)), { direction: "top", offset: [0, -PIN / 2] })
      .addTo(this.#layers.listed);
  }

  /** Pins that would overlap move outwards along a spiral, so that each can be picked at any zoom. */
  #spread() {
    const taken = this.#here ? [this.#map.project(this.#here)] : [];
    for (const pin of this.#pins.values()) {
      const own = this.#map.project(pin.getLatLng());
      let spot = own;
      for (let turn = 1; taken.some((other) => other.distanceTo(spot) < PIN); turn++) {
        spot = own.add(L.point(Math.cos(turn), Math.sin(turn)).multiplyBy(PIN / 2 + turn));
      }
      taken.push(spot);
      pin.getElement().firstChild.style.translate = `${spot.x - own.x}px ${spot.y - own.y}px`;
    }
  }
}
