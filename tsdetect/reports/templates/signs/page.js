// The page's state, which its URL mirrors, and the keys.

const signs = new Map(data.signs.map((sign) => [sign.id, sign]));
const selected = new Set();
const main = document.querySelector("main");
const FILTERS = ["q", "family", "show", "source", "sort"];
const DEFAULTS = { sign: "", q: "", family: "", show: "", source: "", sort: data.review ? "unsure" : "driven", grid: "", view: "" };
const view = { ...DEFAULTS };
let shown = [];
let isShown = new Set();

/** What `review` does differently. */
const hooks = {
  pick: (sign) => choose(sign, { push: true }),
  isDue: () => true,
  drawn() {},
};

const isPlaced = (sign) => sign.latitude != null;
const statusOf = (sign) => sign.tag ?? sign.review;
const collator = new Intl.Collator("en", { numeric: true });
const ORDERS = {
  driven: (among) => among,
  unsure: (among) => among.toSorted((one, other) => one.sure - other.sure),
  surest: (among) => among.toSorted((one, other) => other.sure - one.sure),
  name: (among) => [...Map.groupBy(among, label)].sort(([one], [other]) => collator.compare(one, other)).flatMap(([, same]) => same),
};

function whereSeen(sign) {
  const file = sign.file ?? (sources.length > 1 && sources[sign.source]?.label);
  return [sign.best_time != null && clock(sign.best_time), file].filter(Boolean).join(" · ") || `#${sign.id}`;
}

function toast(message) {
  $("toast").textContent = message;
  $("toast").hidden = false;
  clearTimeout(toast.timer);
  toast.timer = setTimeout(() => ($("toast").hidden = true), 1500 + 45 * message.length);
}

// The URL. Browsers refuse more than a few changes a second, and a held key makes thirty.

const url = {
  waiting: null,
  timer: null,

  write(push = false) {
    const hash = `#${new URLSearchParams(Object.entries(view).filter(([key, value]) => value !== DEFAULTS[key]))}`;
    if (push && hash !== this.waiting) {
      this.flush();
      if (hash !== location.hash) history.pushState(null, "", hash);
    } else {
      this.waiting = hash;
      if (!this.timer) this.flush();
    }
  },

  flush() {
    clearTimeout(this.timer);
    this.timer = this.waiting && setTimeout(() => this.flush(), 120);
    if (this.waiting) history.replaceState(null, "", this.waiting);
    this.waiting = null;
  },
};

function readUrl() {
  const asked = new URLSearchParams(location.hash.slice(1));
  for (const key in DEFAULTS) view[key] = asked.get(key) ?? DEFAULTS[key];
  if (!Object.hasOwn(ORDERS, view.sort)) view.sort = DEFAULTS.sort;
  if (!sources[view.source]) view.source = "";
  const sign = signs.get(Number(view.sign || NaN));
  if (view.sign && !sign) toast(`Sign #${view.sign} is not in this list.`);
  drawFilters();
  filter();
  if (!chart.map && !$("place").hidden) chart.open();
  choose(sign ?? firstDue(), { follow: Boolean(sign) });
  drawView();
}

function drawView() {
  if (view.view !== "sources") return $("sources").close();
  drawSources();
  $("sources").showModal();
}

// Filters.

function drawFilters() {
  const fill = (key, everything, valueOf, known = []) => {
    const counts = new Map([...known, view[key]].filter(Boolean).map((value) => [value, 0]));
    for (const sign of signs.values()) counts.set(valueOf(sign), (counts.get(valueOf(sign)) ?? 0) + 1);
    const options = [...counts].map(([value, count]) => new Option(`${capital(value)} (${number(count)})`, value));
    $(key).replaceChildren(new Option(everything, ""), ...options.sort((one, other) => collator.compare(one.value, other.value)));
    $(key).hidden = counts.size < 2 && !view[key];
  };
  fill("family", "All families", (sign) => sign.family);
  fill("show", "All states", (sign) => statusOf(sign) ?? "unreviewed", data.review ? ["unreviewed", "confirmed", "corrected", "rejected"] : []);
  for (const key of FILTERS) $(key).value = view[key];
}

function filter() {
  const among = [...signs.values()].filter(
    (sign) =>
      (!view.family || sign.family === view.family) &&
      (!view.show || (statusOf(sign) ?? "unreviewed") === view.show) &&
      (!view.source || sourcesOf(sign).includes(Number(view.source))),
  );
  main.classList.toggle("grid", Boolean(view.grid));
  $("open-grid").ariaPressed = Boolean(view.grid);
  setShown(ORDERS[view.sort](search(among, view.q)));
}

function setShown(those) {
  shown = those;
  isShown = new Set(shown.map((sign) => sign.id));
  for (const id of selected) if (!isShown.has(id)) selected.delete(id); // Nothing is decided unseen.
  $("count").textContent = (shown.length < signs.size ? `${number(shown.length)} of ` : "") + counted(signs.size, "sign");
  $("empty").hidden = shown.length > 0;
  $("empty").textContent = signs.size ? "No sign matches." : "No signs were found.";
}

const firstDue = () => shown.find(hooks.isDue) ?? shown[0];

/** The signs that the user is likely to ask for after this one. */
function following(sign, count) {
  const [place, found] = [shown.indexOf(sign), []];
  for (let step = 1; step <= shown.length && found.length < count; step++) {
    const next = shown[(place + step) % shown.length];
    if (next !== sign && hooks.isDue(next)) found.push(next);
  }
  return found;
}

// The chosen sign.

function choose(sign, { push = false, follow = true } = {}) {
  view.sign = sign?.id ?? "";
  const source = sources[sign ? sign.source : view.source || (sources.length === 1 ? 0 : "")];
  frame.show(sign, source, sign ? following(sign, 2) : []);
  drawDetail(sign);
  list.reveal(sign);
  chart.follow(follow ? sign : null);
  url.write(push);
  hooks.drawn();
}

const COMPASS = ["north", "north-east", "east", "south-east", "south", "south-west", "west", "north-west"];

function factsOf(sign) {
  const [north, east] = [sign.latitude?.toFixed(6), sign.longitude?.toFixed(6)];
  const href = `https://www.openstreetmap.org/?mlat=${north}&mlon=${east}#map=19/${north}/${east}`;
  const source = sources[sign.source];
  const others = sign.also?.map((place) => sources[place].label);
  const plates = sign.plates?.map((id) => signs.get(id)).filter((plate) => plate && plate.review !== "rejected");
  return {
    Change: sign.remark,
    Source: source && [source.label, sign.file !== source.label && sign.file].filter(Boolean).join("/") + (sign.best_time == null ? "" : ` at ${clock(sign.best_time)}`),
    Stands: sign.side && (sign.side === "overhead" ? "overhead" : `on the ${sign.side}`),
    Faces: sign.facing != null && `${COMPASS[Math.round(sign.facing / 45) % 8]}, ${sign.facing % 360}°`,
    Accuracy: sign.accuracy_m != null && `±${sign.accuracy_m} m`,
    Position: isPlaced(sign) ? make("a", { href, target: "_blank", rel: "noreferrer", title: "Open in OpenStreetMap" }, `${north}, ${east}`) : "no position",
    Seen: sign.seen && `${new Date(sign.seen * 1000).toISOString().slice(0, 16).replace("T", " ")} UTC`,
    Passes: sign.passes > 1 && `${sign.passes} passes`,
    "Also in": others && others.slice(0, 5).join(", ") + (others.length > 5 ? ` and ${others.length - 5} more` : ""),
    Plates: plates?.length && make("span", {}, ...plates.flatMap((plate) => [make("a", { href: `#sign=${plate.id}` }, label(plate)), " "])),
    Tags: sign.osm_tags,
    Id: `#${sign.id}`,
  };
}

function drawDetail(sign) {
  if (sign?.picture) $("crop").src = sign.picture;
  else $("crop").removeAttribute("src");
  $("name").textContent = sign ? label(sign) : "No sign chosen";
  const badges = sign && [
    statusOf(sign) && badge(statusOf(sign)),
    sign.source != null && !sign.review && badge(`${Math.round(sign.sure * 100)}% sure`),
    badge(sign.name ? sign.family : "not named"),
    sign.in_force === false && badge("not in force", "partial"),
  ];
  $("badges").replaceChildren(...(badges ?? []).filter(Boolean));
  const facts = Object.entries(sign ? factsOf(sign) : {}).filter(([, value]) => value);
  $("facts").replaceChildren(...facts.flatMap(([name, value]) => [make("dt", {}, name), make("dd", {}, value)]));
}

function step(by) {
  const place = shown.indexOf(signs.get(view.sign)) + by;
  if (shown.length) choose(shown[Math.min(Math.max(place, 0), shown.length - 1)]);
}

/** On a phone, the map and the frame take turns. */
function bringUp(part) {
  main.classList.toggle("map-first", part === "map");
  $("swap").textContent = part === "map" ? "Frame" : "Map";
  (part === "map" ? $("map") : frame.player).focus();
}

// Keys: the keys, what the help calls them, and what they do.

const pageOfRows = () => Math.max(Math.floor($("list").clientHeight / list.lineHeight) - 1, 1) * list.columns;
const KEYS = [
  [["j"], "Next sign (or ↓)", () => step(1)],
  [["k"], "Previous sign (or ↑)", () => step(-1)],
  [["/"], "Search by name, file, tag (highway=stop) or #id", () => $("q").select()],
  [["v"], "Go to the video: arrows seek", () => bringUp("frame")],
  [["m"], "Go to the map: arrows pan, + and − zoom, Tab reaches the markers", () => chart.map && bringUp("map")],
  [["g"], "List or grid", () => $("open-grid").click()],
  [["s"], "Sources", () => $("open-sources").click()],
  [["?"], "These keys", () => $("open-help").click()],
  [["Escape"], "Back to the list", () => $("list").focus()],
];
// The map, the video and the buttons have their own uses for these.
const LIST_KEYS = new Map(Object.entries({
  ArrowDown: () => step(list.columns),
  ArrowUp: () => step(-list.columns),
  ArrowRight: () => step(1),
  ArrowLeft: () => step(-1),
  PageDown: () => step(pageOfRows()),
  PageUp: () => step(-pageOfRows()),
  Home: () => step(-Infinity),
  End: () => step(Infinity),
  " ": () => frame.playOrPause(),
}));

function onKey(event) {
  if (document.querySelector("dialog[open]") || event.altKey || event.isComposing) return;
  if (event.target === $("q")) {
    if (!["Enter", "ArrowDown", "Escape"].includes(event.key)) return;
    event.preventDefault();
    return $("list").focus();
  }
  const key = (event.ctrlKey || event.metaKey ? "Ctrl+" : "") + (event.key.length === 1 ? event.key.toLowerCase() : event.key);
  const isTaken = event.target.closest(key === " " ? "#map, video, select, button, input" : "#map, video, select");
  const act = KEYS.find(([keys]) => keys.includes(key))?.[2] ?? (!isTaken && LIST_KEYS.get(key));
  if (!act) return;
  event.preventDefault();
  act(event);
}

function start() {
  $("place").hidden = $("swap").hidden = !data.routes.length && !data.signs.some(isPlaced);
  main.classList.toggle("no-map", $("place").hidden);
  $("source").append(new Option("All sources", ""), ...sources.map((source, place) => new Option(source.label, place)));
  $("source").hidden = sources.length < 2;
  for (const key of FILTERS) {
    $(key).oninput = () => {
      view[key] = $(key).value;
      filter();
      $("list").scrollTop = 0;
      choose(key !== "sort" && isShown.has(view.sign) ? signs.get(view.sign) : firstDue(), { follow: false });
    };
  }
  for (const key of ["family", "show"]) $(key).onfocus = drawFilters;
  $("open-filters").onclick = () => ($("open-filters").ariaExpanded = $("open-filters").ariaExpanded !== "true");
  $("open-grid").onclick = () => {
    view.grid = view.grid ? "" : "1";
    filter();
    choose(signs.get(view.sign) ?? firstDue(), { follow: false });
  };
  $("open-sources").onclick = $("missing").lastChild.onclick = (event) => {
    event.preventDefault();
    view.view = "sources";
    url.write(true);
    drawView();
  };
  $("sources").onclose = () => {
    if (!$("sources").open) view.view = "";
    url.write();
  };
  $("open-help").onclick = () => $("help").showModal();
  const help = [...KEYS, [["Space"], "Play or pause"]].flatMap(([[key], meaning]) => [make("dt", {}, make("kbd", {}, capital(key))), make("dd", {}, meaning)]);
  $("help").querySelector("dl").append(...help);
  $("swap").onclick = () => bringUp(main.classList.contains("map-first") ? "frame" : "map");
  // Before Leaflet, which keeps Escape to itself.
  addEventListener("keydown", onKey, { capture: true });
  addEventListener("popstate", readUrl);
  tellMissing();
  readUrl();
  if (!view.view) $("list").focus();
}
