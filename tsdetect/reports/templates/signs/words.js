// What signs are called, and how typed words are matched to them.

const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const { sources } = data;

/** An element. Its children may be strings, which stay text. */
function make(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value != null) element.setAttribute(name, value);
  }
  element.append(...children.filter(Boolean));
  return element;
}

const number = new Intl.NumberFormat("en").format;
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
const badge = (text, tone = text) => make("span", { class: "badge", "data-tone": tone }, text);

function clock(seconds) {
  const tenths = Math.round(seconds * 10);
  return `${Math.floor(tenths / 600)}:${((tenths % 600) / 10).toFixed(1).padStart(4, "0")}`;
}

function label({ family, name, value, unit }) {
  const words = (name ?? family).split("--").at(-1).replaceAll("-", " ").replace(/^maximum speed/, "speed");
  const isSpelt = value == null || words.split(" ").includes(String(value));
  return capital([words, !isSpelt && value, value != null && unit].filter(Boolean).join(" "));
}

const EVERYDAY = [
  [/yield|give-way/, "give way yield"],
  [/no-entry|do-not-enter/, "no entry do not enter wrong way"],
  [/roadworks|construction/, "road works roadworks construction men at work"],
  [/pedestrians?-crossing|^crossing/, "zebra crosswalk pedestrian crossing"],
  [/pedestrian/, "people walking foot"],
  [/children|school/, "children kids school"],
  [/bicycle/, "bike cycle cyclist"],
  [/motorcycle/, "motorbike"],
  [/heavy-goods|truck/, "lorry lorries trucks hgv"],
  [/overtaking|passing/, "overtaking overtake passing"],
  [/roundabout/, "traffic circle rotary"],
  [/traffic-signals/, "traffic lights"],
  [/curve|bend/, "curve bend corner"],
  [/railroad|railway/, "railway railroad train level crossing"],
  [/wild-animals/, "deer wildlife"],
  [/domestic-animals/, "cattle cow"],
  [/slippery|icy|snow/, "slippery ice skid"],
  [/bump|uneven/, "speed bump hump bumpy"],
  [/dead-end/, "cul de sac no through road no outlet"],
  [/motorway|highway/, "motorway highway freeway"],
  [/no-stopping/, "clearway"],
  [/go-straight/, "straight ahead only"],
  [/crossroads|junction|intersection/, "crossroads junction intersection"],
  [/steep/, "hill slope gradient"],
  [/height/, "low bridge clearance"],
  [/gas-station/, "petrol fuel"],
  [/other-danger/, "exclamation mark caution"],
  [/^danger/, "warning triangle"],
];

function wordsIn(text) {
  const plain = text.toLowerCase().normalize("NFD").replace(/\p{M}/gu, "").replace(/(\d),(\d)/g, "$1.$2");
  return plain.match(/\d+(\.\d+)?|\p{L}+/gu) ?? [];
}

const vocabularies = new Map();

/** Every word that a kind of sign answers to. Numbers in its tags are not among them. */
function vocabulary({ family, name, value, unit, osm_tags }) {
  const tags = osm_tags?.replace(/\d+/g, "");
  const key = [family, name, value, unit, tags].join(" ");
  if (!vocabularies.has(key)) {
    const everyday = EVERYDAY.filter(([kind]) => kind.test(name) || kind.test(family));
    vocabularies.set(key, wordsIn([key, "sign", ...everyday.map(([, words]) => words)].join(" ")));
  }
  return vocabularies.get(key);
}

const isNumber = (word) => /^\d/.test(word);

/** A word may be unfinished, but a number must be whole: 30 is not 300. */
const hasWords = (known, typed) =>
  typed.every((word) => (isNumber(word) ? known.includes(word) : known.some((one) => one.startsWith(word))));

/** By id, by tag or by name; and by file only if the words name no sign. */
function search(among, text) {
  const query = text.trim().toLowerCase();
  if (!query) return among;
  if (/^#\d+$/.test(query)) return among.filter((sign) => sign.id === Number(query.slice(1)));
  if (query.includes("=")) {
    return among.filter((sign) => ` ${sign.osm_tags} `.toLowerCase().includes(` ${query.replace(/([^=])$/, "$1 ")}`));
  }
  const typed = wordsIn(query);
  const named = typed.length ? among.filter((sign) => hasWords(vocabulary(sign), typed)) : [];
  if (named.length) return named;
  return among.filter((sign) => `${sources[sign.source]?.label}/${sign.file ?? ""}`.toLowerCase().includes(query));
}
