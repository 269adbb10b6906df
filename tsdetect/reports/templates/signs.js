"use strict";
const $ = (id) => document.getElementById(id);
const { signs, routes } = JSON.parse($("data").textContent);
const PAGE = 120;
const COLOURS = {
  danger: "#f07c12", prohibitory: "#e0303c", mandatory: "#1f74e0", priority: "#d9b100",
  yield: "#e0569b", stop: "#a3121f", "no-entry": "#8f45c9", "end-of-restriction": "#7b8594",
  "no-parking": "#14a0a8", crossing: "#2c9e4b",
};
const colour = (sign) => (Object.hasOwn(COLOURS, sign.family) ? COLOURS[sign.family] : "#7b8594");
const collator = new Intl.Collator("en", { numeric: true });
const ORDERS = {
  driven: () => 0,
  name: (a, b) => collator.compare(a.label, b.label),
  surest: (a, b) => b.score - a.score,
  unsure: (a, b) => a.score - b.score,
};
let shown = signs;
let chosen = null;

// The gallery. Cards are made a page at a time, as they scroll into view.

function clock(seconds) {
  const tenths = Math.round(seconds * 10);
  return `${Math.floor(tenths / 600)}:${((tenths % 600) / 10).toFixed(1).padStart(4, "0")}`;
}

const where = (sign) => (sign.best_time === null ? sign.file : `${clock(sign.best_time)} ${sign.file}`);

function card(sign) {
  if (sign.card) return sign.card;
  sign.card = $("card").content.firstElementChild.cloneNode(true);
  const [button, link] = sign.card.children;
  const [picture, name, kind, source] = button.children;
  sign.card.style.setProperty("--family", colour(sign));
  picture.src = `data:image/jpeg;base64,${sign.picture}`;
  name.textContent = sign.label;
  kind.textContent = `${Math.round(sign.score * 100)}% · ${sign.name ? sign.family : "not named"}`;
  source.textContent = where(sign);
  source.title = sign.source;
  button.onclick = () => choose(sign);
  if (sign.osm) link.href = sign.osm;
  else link.remove();
  return sign.card;
}

function showMore() {
  const count = $("gallery").childElementCount;
  $("gallery").append(...shown.slice(count, count + PAGE).map(card));
  $("more").hidden = count + PAGE >= shown.length;
}

function refresh() {
  const words = $("search").value.toLowerCase().split(/\s+/);
  const family = $("family").value;
  shown = signs
    .filter((sign) => (!family || sign.family === family) && words.every((w) => sign.text.includes(w)))
    .sort(ORDERS[$("sort").value]);
  $("gallery").replaceChildren();
  showMore();
  $("count").textContent = `${shown.length} of ${signs.length}`;
  $("empty").hidden = shown.length > 0;
  $("empty").textContent = signs.length ? "No sign matches." : "No signs were found.";
  drawMap();
}

function choose(sign) {
  chosen?.card.classList.remove("chosen");
  chosen = sign;
  card(sign).classList.add("chosen");
  $("details").textContent = [
    `#${sign.id} ${sign.label}`,
    where(sign),
    sign.osm && `camera at ${sign.latitude.toFixed(5)}, ${sign.longitude.toFixed(5)}`,
    sign.heading !== null && `heading ${Math.round(sign.heading)}°`,
    sign.osm_tags,
  ].filter(Boolean).join(" · ");
  const video = $("video");
  video.pause();
  video.hidden = !sign.video;
  if (sign.video) {
    if (video.getAttribute("src") !== sign.video) video.src = sign.video;
    video.currentTime = sign.seek + 0.002; // just inside the frame, whatever the rounding
  }
  drawMap();
}

$("video").onerror = () => {
  $("video").hidden = true;
  $("details").append(" · annotated.mp4 cannot be played: keep it where it was beside this page.");
};

// The map, in metres east and south of its first point.

const placed = signs.filter((sign) => sign.osm);
const home = routes[0]?.[0] ?? (placed.length ? [placed[0].latitude, placed[0].longitude] : null);
const view = { x: 0, y: 0, scale: 1 };
const map = $("map");

function metres([latitude, longitude]) {
  const east = ((longitude - home[1] + 540) % 360) - 180;
  return [east * 111195 * Math.cos((home[0] * Math.PI) / 180), (home[0] - latitude) * 111195];
}

const lines = routes.map((line) => line.map(metres));
for (const sign of placed) sign.point = metres([sign.latitude, sign.longitude]);

function projection() {
  const [left, top] = [map.clientWidth / 2, map.clientHeight / 2];
  return ([x, y]) => [left + (x - view.x) * view.scale, top + (y - view.y) * view.scale];
}

function fitMap() {
  const points = lines.flat().concat(placed.map((sign) => sign.point));
  const extent = (axis) => points.reduce(
    ([low, high], point) => [Math.min(low, point[axis]), Math.max(high, point[axis])],
    [Infinity, -Infinity],
  );
  const [[west, east], [north, south]] = [extent(0), extent(1)];
  view.x = (west + east) / 2;
  view.y = (north + south) / 2;
  view.scale = 0.8 * Math.min(map.clientWidth / (east - west + 20), map.clientHeight / (south - north + 20));
  drawMap();
}

function drawMap() {
  if (!home) return;
  map.width = map.clientWidth * devicePixelRatio;
  map.height = map.clientHeight * devicePixelRatio;
  const pen = map.getContext("2d");
  const toScreen = projection();
  const style = getComputedStyle(map);
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.lineJoin = pen.lineCap = "round";
  pen.strokeStyle = "#98a2b3";
  pen.lineWidth = 4;
  for (const line of lines) {
    pen.beginPath();
    for (const point of line) pen.lineTo(...toScreen(point));
    pen.stroke();
  }
  const dot = (sign, radius, outline) => {
    pen.beginPath();
    pen.arc(...toScreen(sign.point), radius, 0, 2 * Math.PI);
    pen.fillStyle = colour(sign);
    pen.strokeStyle = outline;
    pen.fill();
    pen.stroke();
  };
  pen.lineWidth = 1.5;
  const [paper, ink] = [style.backgroundColor, style.color];
  for (const sign of shown) if (sign.point) dot(sign, shown.length > 300 ? 4 : 7, paper);
  if (chosen?.point) dot(chosen, 10, ink);
  const bar = 10 ** Math.floor(Math.log10(160 / view.scale));
  pen.fillStyle = ink;
  pen.font = "12px system-ui, sans-serif";
  pen.fillRect(12, map.clientHeight - 14, bar * view.scale, 2);
  pen.fillText(bar >= 1000 ? `${bar / 1000} km` : `${bar} m`, 12, map.clientHeight - 20);
}

function signAt(event) {
  const toScreen = projection();
  const near = shown.filter((sign) => {
    if (!sign.point) return false;
    const [x, y] = toScreen(sign.point);
    return Math.hypot(x - event.offsetX, y - event.offsetY) < 10;
  });
  return near[(near.indexOf(chosen) + 1) % near.length]; // signs on one pole take turns
}

let dragged = 0;
map.onpointerdown = () => { dragged = 0; };
map.onpointermove = (event) => {
  if (!event.buttons) {
    map.title = signAt(event)?.label ?? "";
    return;
  }
  dragged += Math.hypot(event.movementX, event.movementY);
  view.x -= event.movementX / view.scale;
  view.y -= event.movementY / view.scale;
  drawMap();
};
map.onclick = (event) => {
  const sign = dragged < 5 && signAt(event);
  if (!sign) return;
  choose(sign);
  if (sign.card.isConnected) sign.card.scrollIntoView({ block: "nearest" });
};
map.onwheel = (event) => {
  event.preventDefault();
  const scale = Math.min(Math.max(view.scale * Math.exp(-event.deltaY / 400), 1e-5), 50);
  const shift = 1 / view.scale - 1 / scale;
  view.x += (event.offsetX - map.clientWidth / 2) * shift;
  view.y += (event.offsetY - map.clientHeight / 2) * shift;
  view.scale = scale;
  drawMap();
};

const counts = new Map();
for (const sign of signs) {
  counts.set(sign.family, (counts.get(sign.family) ?? 0) + 1);
  sign.text = [sign.label, sign.name, sign.family, sign.file, sign.osm_tags].join(" ").toLowerCase();
}
for (const family of [...counts.keys()].sort()) {
  $("family").add(new Option(`${family} (${counts.get(family)})`, family));
}
$("search").oninput = $("family").onchange = $("sort").onchange = refresh;
$("more").onclick = showMore;
$("fit").onclick = fitMap;
$("place").hidden = !home;
document.querySelector("aside").hidden = !home && !signs.some((sign) => sign.video);
new IntersectionObserver(([more]) => more.isIntersecting && showMore(), { rootMargin: "600px" })
  .observe($("more"));
addEventListener("resize", drawMap);
if (home) fitMap();
refresh();
if (signs.length) choose(signs[0]);
