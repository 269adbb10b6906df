// The map. Markers that would overlap step aside, and when too many are in view they are counted.

const chart = {
  PIN: 34,
  SPACING: 42,
  CELL: 64,
  STREET_ZOOM: 18,
  map: null,
  pins: [],
  points: new WeakMap(),

  /** Longitudes run on past 180°, so that a survey across that line stays in one piece. */
  at(latitude, longitude) {
    this.home ??= longitude;
    return L.latLng(latitude, longitude - 360 * Math.round((longitude - this.home) / 360));
  },

  of(sign) {
    return this.at(sign.latitude, sign.longitude);
  },

  /** In pixels at zoom 0. */
  point(sign) {
    if (!this.points.has(sign)) this.points.set(sign, this.map.project(this.of(sign), 0));
    return this.points.get(sign);
  },

  open() {
    const map = (this.map = L.map("map", { preferCanvas: true, maxZoom: 22, zoomSnap: 0.25 }));
    map.attributionControl.setPrefix(false);
    L.control.scale({ imperial: false }).addTo(map);
    const lines = data.routes.map((line) => line.map((point) => this.at(...point)));
    this.route = L.polyline(lines, { color: "#7f93b2", weight: 5, opacity: 0.75, interactive: false });
    this.fit();
    this.route.addTo(map);
    this.drawn = L.layerGroup().addTo(map);
    map.on("moveend", () => this.draw());
    new ResizeObserver(() => map.invalidateSize()).observe($("map"));
    const tiles = L.tileLayer("https://tile.openstreetmap.org/{z}/{x}/{y}.png", {
      maxNativeZoom: 19,
      maxZoom: 22,
      referrerPolicy: "origin", // OpenStreetMap asks for one.
      attribution: '© <a href="https://www.openstreetmap.org/copyright" target="_blank">OpenStreetMap</a> contributors',
    });
    tiles.on("tileerror", () => toast("The street map could not be loaded."));
    $("tiles").onchange = () => ($("tiles").checked ? tiles.addTo(map) : tiles.remove());
    $("fit").onclick = () => this.fit();
  },

  fit() {
    const bounds = L.latLngBounds(shown.filter(isPlaced).map((sign) => this.of(sign)));
    if (!bounds.isValid() || shown.length === signs.size) bounds.extend(this.route.getBounds());
    if (!bounds.isValid()) bounds.extend(this.of([...signs.values()].find(isPlaced)));
    this.map.fitBounds(bounds, { paddingTopLeft: [56, 64], paddingBottomRight: [36, 36], maxZoom: 19, animate: false });
  },

  follow(sign) {
    if (!this.map) return;
    const isInView = sign && isPlaced(sign) && this.map.getBounds().pad(-0.1).contains(this.of(sign));
    if (!sign || !isPlaced(sign) || (isInView && !this.isCrowded)) return this.draw();
    this.map.setView(this.of(sign), Math.max(this.map.getZoom(), this.STREET_ZOOM), { animate: false });
    if (isInView) this.draw();
  },

  draw() {
    const { map } = this;
    if (!map) return;
    const hadFocus = document.activeElement.matches(".pin, .cluster");
    const [scale, { min, max }] = [2 ** map.getZoom(), map.getPixelBounds()];
    const inView = [];
    for (const sign of signs.values()) {
      if (!isPlaced(sign) || !(isShown.has(sign.id) || sign.id === view.sign)) continue;
      const point = this.point(sign);
      const [x, y] = [point.x * scale, point.y * scale];
      if (x > min.x && x < max.x && y > min.y && y < max.y) inView.push({ sign, x, y });
    }
    this.drawn.clearLayers();
    this.pins = [];
    this.isCrowded = inView.length > Math.max(((max.x - min.x) * (max.y - min.y)) / this.CELL ** 2, 16);
    const cellOf = ({ sign, x, y }) =>
      !this.isCrowded || sign.id === view.sign ? sign : `${Math.floor(x / this.CELL)} ${Math.floor(y / this.CELL)}`;
    const taken = [];
    for (const group of Map.groupBy(inView, cellOf).values()) {
      const mean = (axis) => group.reduce((sum, one) => sum + one[axis], 0) / group.length;
      const middle = L.point(mean("x"), mean("y"));
      const spot = this.freeSpot(middle, taken, L.bounds(min.add([20, 64]), max.subtract([20, 20])));
      taken.push(spot);
      if (group.length > 1) this.cluster(group.map((one) => one.sign), spot);
      else this.pin(group[0].sign, spot, spot !== middle);
    }
    this.surround(signs.get(view.sign));
    if (hadFocus) (document.querySelector(".pin[aria-current=true]") ?? $("map")).focus({ preventScroll: true });
  },

  /** The nearest place on a sunflower spiral that no marker has. */
  freeSpot(wanted, taken, bounds) {
    const isFree = (spot) => taken.every((other) => other.distanceTo(spot) >= this.SPACING);
    if (isFree(wanted)) return wanted;
    for (let turn = 1; turn < 400; turn++) {
      const reach = 0.35 * this.SPACING * Math.sqrt(turn + 4);
      const spot = wanted.add([reach * Math.cos(turn * 2.4), reach * Math.sin(turn * 2.4)]);
      if (bounds.contains(spot) && isFree(spot)) return spot;
    }
    return wanted;
  },

  mark(button, spot, zIndexOffset = 0) {
    const icon = L.divIcon({ html: button, className: "", iconSize: [this.PIN, this.PIN] });
    L.marker(this.map.unproject(spot), { icon, keyboard: false, zIndexOffset }).addTo(this.drawn);
    // Leaflet knows a click that only ends a drag.
    return (act) => (button.onclick = (event) => (event.detail && this.map.dragging.moved()) || act(event));
  },

  pin(sign, spot, isAside) {
    const isChosen = sign.id === view.sign;
    const button = make(
      "button",
      {
        class: "pin",
        title: label(sign),
        tabindex: isChosen ? 0 : -1,
        style: sign.facing == null ? null : `--facing: ${sign.facing}deg`,
        "aria-current": isChosen,
        "data-id": sign.id,
        "data-tone": statusOf(sign),
      },
      sign.picture && make("img", { src: sign.picture, alt: "", draggable: false }),
    );
    this.mark(button, spot, isChosen ? 1000 : 0)((event) => hooks.pick(sign, event));
    button.onkeydown = (event) => this.stepFrom(spot, event);
    this.pins.push({ sign, spot });
    if (isAside) {
      const style = { color: "#66748a", weight: 1.5, fillOpacity: 1, radius: 2, interactive: false };
      L.polyline([this.of(sign), this.map.unproject(spot)], style).addTo(this.drawn);
      L.circleMarker(this.of(sign), style).addTo(this.drawn);
    }
  },

  cluster(members, spot) {
    const count = members.length < 1000 ? members.length : `${Math.round(members.length / 1000)}k`;
    const button = make("button", { class: "cluster", tabindex: -1, title: counted(members.length, "sign") }, `${count}`);
    this.mark(button, spot)((event) => {
      if (this.map.getZoom() < this.map.getMaxZoom()) {
        this.map.fitBounds(members.map((sign) => this.of(sign)), { padding: [40, 40], maxZoom: this.map.getZoom() + 4 });
      } else hooks.pick(members.find((sign) => sign.id > view.sign) ?? members[0], event); // They take turns.
    });
  },

  /** The circle that holds the chosen sign, and where the camera last saw it from. */
  surround(sign) {
    if (!sign || !isPlaced(sign)) return;
    const style = { color: "#2f7df0", weight: 1.5, fillOpacity: 0.12, interactive: false };
    if (sign.accuracy_m) L.circle(this.of(sign), { ...style, radius: sign.accuracy_m }).addTo(this.drawn);
    if (sign.camera_latitude == null) return;
    const camera = this.at(sign.camera_latitude, sign.camera_longitude);
    L.polyline([camera, this.of(sign)], { ...style, dashArray: "3 5" }).addTo(this.drawn);
    L.circleMarker(camera, { ...style, radius: 4, fillOpacity: 1 }).addTo(this.drawn);
  },

  /** An arrow key on a marker goes to the nearest one that way. */
  stepFrom(from, event) {
    const way = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
    if (!way || event.altKey) return;
    event.preventDefault();
    event.stopPropagation();
    const ahead = this.pins.filter(({ spot }) => (spot.x - from.x) * way[0] + (spot.y - from.y) * way[1] > 1);
    const [nearest] = ahead.sort((one, other) => one.spot.distanceTo(from) - other.spot.distanceTo(from));
    if (nearest) choose(nearest.sign);
  },
};
