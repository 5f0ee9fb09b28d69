// Places on a Leaflet map. It asks for no tile until it is told to.

import { element } from "./dom.js";

const [PIN, CLOSEST_FRAME, DOUBLE_CLICK_MILLISECONDS] = [26, 16, 350];
const located = (places) => places.filter((place) => typeof place?.lat === "number" && typeof place.lon === "number");
const rounded = ({ lat, lng }) => [lat, lng].map((degrees) => Number(degrees.toFixed(5)));

export class PlaceMap {
  #map;
  #layers;
  #tiles;
  #pins = new Map();
  #fixed = []; // The positions that no pin may cover.
  #isFraming = false; // The page is moving the map, and not the person.
  #labelOf;
  #onPick;

  /** `onMove` gets the latitude, longitude and zoom to which a person has moved the map. */
  constructor(node, { labelOf, onPoint, onPick, onMove, onTiles }) {
    const still = { zoomAnimation: false, fadeAnimation: false, markerZoomAnimation: false };
    this.#map = L.map(node, { maxZoom: 19, zoomSnap: 0.25, center: [0, 0], zoom: 1, ...still });
    this.#map.attributionControl.setPrefix("Leaflet");
    L.control.scale({ imperial: false }).addTo(this.#map);
    this.#layers = Object.fromEntries(
      ["others", "past", "here", "ties", "listed"].map((name) => [name, L.layerGroup().addTo(this.#map)]),
    );
    const credit = '© <a href="https://www.openstreetmap.org/copyright">OpenStreetMap</a> contributors';
    const template = node.dataset.tiles;
    this.#tiles = L.tileLayer(template, {
      maxZoom: 19,
      attribution: template.includes("openstreetmap.org") ? credit : "",
    });
    this.#tiles.on("tileerror", () => onTiles(false)).on("loading", () => onTiles(true));
    this.#labelOf = labelOf;
    this.#onPick = onPick;

    // A click waits, since it may be the first of two, which only zoom.
    let waiting;
    this.#map.on("click", ({ latlng, originalEvent }) => {
      clearTimeout(waiting);
      if (originalEvent.detail < 2) waiting = setTimeout(onPoint, DOUBLE_CLICK_MILLISECONDS, rounded(latlng.wrap()));
    });
    this.#map.on("dblclick", () => clearTimeout(waiting)).on("zoomend", () => this.#spread());
    this.#map.on("moveend", () => this.#isFraming || onMove([...rounded(this.#map.getCenter()), this.#map.getZoom()]));
    node.addEventListener("keydown", ({ key, target }) => {
      if (key === "Enter" && target === node) onPoint(rounded(this.#map.getCenter().wrap()));
    });
  }

  showOthers(positions) {
    const dots = positions.map((position) => [position, position]);
    this.#layers.others
      .clearLayers()
      .addLayer(L.polyline(dots, { className: "other", interactive: false, smoothFactor: 0 }));
    this.#frame(() => this.#map.fitBounds(positions, { animate: false }));
  }

  showTiles(wanted) {
    wanted ? this.#tiles.addTo(this.#map) : this.#tiles.remove();
  }

  /** Without a `frame` of the person's own, the view moves to hold the list, its subject and the chosen point. */
  show({ listed = [], past = [], about = null, here = null, withinKm = null, frame = null }) {
    const layers = this.#layers;
    for (const layer of [layers.past, layers.here, layers.listed]) layer.clearLayers();
    for (const place of located(past)) {
      const radius = Math.min(3 + Math.sqrt(place.checkins), 11);
      const dot = this.#dot(place, "past", radius, `${this.#labelOf(place)}: ${place.checkins} ×`, layers.past);
      dot.on("click", () => this.#onPick(place));
    }
    for (const place of located([about])) this.#dot(place, "about", 10, this.#labelOf(place), layers.here);
    if (here && withinKm)
      layers.here.addLayer(L.circle(here, { className: "reach", radius: 1000 * withinKm, interactive: false }));
    if (here) layers.here.addLayer(L.circleMarker(here, { className: "here", radius: 9, interactive: false }));
    this.#pins = new Map(located(listed).map((place) => [place.rank, this.#pin(place)]));

    const position = ({ lat, lon }) => [lat, lon];
    this.#fixed = [...located([about]).map(position), ...(here ? [here] : [])];
    const points = [...located(listed).map(position), ...this.#fixed];
    const padding = [2 * PIN, 2 * PIN];
    this.#frame(() => {
      if (frame?.length === 3 && frame.every(Number.isFinite))
        this.#map.setView(frame.slice(0, 2), frame[2], { animate: false });
      else if (points.length) this.#map.fitBounds(points, { padding, maxZoom: CLOSEST_FRAME, animate: false });
    });
    this.#spread();
  }

  light(rank) {
    for (const [own, { marker }] of this.#pins) {
      marker.getElement().classList.toggle("lit", own === rank);
      own === rank ? marker.openTooltip() : marker.closeTooltip();
    }
  }

  #frame(move) {
    this.#isFraming = true;
    this.#map.invalidateSize();
    move();
    this.#isFraming = false;
  }

  #dot(place, className, radius, text, layer) {
    const dot = L.circleMarker([place.lat, place.lon], { className, radius, bubblingMouseEvents: false });
    dot.bindTooltip(element("span", {}, text)).addTo(layer);
    dot.getElement().setAttribute("tabindex", "-1"); // The lists reach the same places by keyboard.
    return dot;
  }

  #pin(place) {
    const icon = L.divIcon({ className: "pin", iconSize: [0, 0], html: element("span", {}, place.rank) });
    const position = L.latLng(place.lat, place.lon);
    const marker = L.marker(position, { icon, keyboard: false }).on("click", () => this.#onPick(place));
    marker.bindTooltip(element("span", {}, this.#labelOf(place)), { direction: "top", offset: [0, -PIN / 2] });
    return { marker: marker.addTo(this.#layers.listed), position };
  }

  /** Pins that would overlap move outwards along a spiral, and a line ties each to its place. */
  #spread() {
    const ties = this.#layers.ties.clearLayers();
    const taken = this.#fixed.map((position) => this.#map.project(position));
    for (const { marker, position } of this.#pins.values()) {
      const own = this.#map.project(position);
      let spot = own;
      for (let turn = 1; taken.some((other) => other.distanceTo(spot) < PIN); turn++) {
        spot = own.add(L.point(Math.cos(turn), Math.sin(turn)).multiplyBy(PIN + turn));
      }
      taken.push(spot);
      marker.setLatLng(this.#map.unproject(spot));
      if (spot === own) continue;
      ties.addLayer(L.polyline([position, marker.getLatLng()], { className: "tie", interactive: false }));
      ties.addLayer(L.circleMarker(position, { className: "tied", radius: 2.5, interactive: false }));
    }
  }
}
