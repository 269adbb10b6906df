// The decisions. Each acts on the ticked signs, or else on the chosen one.

const chosen = () => signs.get(view.sign);
const targets = () => (selected.size ? [...selected].map((id) => signs.get(id)) : [chosen()].filter(Boolean));
const described = (those) => (those.length === 1 ? label(those[0]) : counted(those.length, "sign"));

/** This tab's actions, newest last. They can be undone after a reload too. */
const done = {
  key: `done-${data.review.list}`,
  get all() {
    return JSON.parse(sessionStorage.getItem(this.key) ?? "[]");
  },
  set all(actions) {
    sessionStorage.setItem(this.key, JSON.stringify(actions.slice(-500)));
  },
};

/** Take in what the server says of these signs. Rows keep their places. */
function update(changed, gone) {
  const [before, place] = [chosen(), shown.indexOf(chosen())];
  const added = changed.filter((sign) => !signs.has(sign.id));
  for (const id of gone) signs.delete(id);
  for (const sign of changed) signs.set(sign.id, sign);
  setShown(shown.toSpliced(place + 1, 0, ...added).map((sign) => signs.get(sign.id)).filter(Boolean));
  if (!chosen()) return choose(shown[Math.min(place, shown.length - 1)] ?? firstDue());
  if (chosen() !== before) {
    drawDetail(chosen());
    if (chosen().picture !== before.picture) frame.show(chosen(), sources[chosen().source]);
  }
  list.draw();
  chart.draw();
  hooks.drawn();
}

async function act(said, fields, those, hoped) {
  const [sent, from] = [saving.send(fields, those, hoped), view.sign];
  done.all = [...done.all, { id: sent.id, said, sign: from }];
  selected.clear();
  list.forget(those);
  list.draw();
  hooks.drawn();
  toast(said);
  const answer = await sent;
  if (answer.refusal) {
    done.all = done.all.filter((action) => action.id !== sent.id);
    toast(answer.refusal);
    list.forget(those);
    choose(signs.get(those[0]?.id) ?? chosen());
  }
  return answer;
}

/** Decide, and go on to the next sign that waits. */
function settle(verb, fields, hoped, those = targets()) {
  if (!those.length) return;
  const now = chosen();
  act(`${verb}: ${described(those)}`, fields, those, hoped);
  const next = now && !hooks.isDue(now) && (following(now, 1)[0] ?? shown[shown.indexOf(now) + 1]);
  if (!shown.some(hooks.isDue)) toast(shown.length < signs.size ? "All of these are decided." : "Every sign is decided.");
  choose(next || now);
}

async function undo() {
  const last = done.all.at(-1);
  if (!last) return toast("Nothing to undo.");
  done.all = done.all.slice(0, -1);
  const { refusal } = await saving.send({ do: "undo", of: last.id });
  toast(refusal ?? `Undone. ${last.said}`);
  choose(signs.get(last.sign) ?? chosen());
}

// A question that the user answers by pointing: at the map, the frame or another sign.

const mode = {
  current: null,

  /** Resolves to `{ place }`, `{ box }` or `{ sign }`, or to an empty object if cancelled. */
  ask(question, accepts) {
    this.end();
    const { promise, resolve } = Promise.withResolvers();
    this.current = { accepts, resolve };
    $("mode").firstChild.textContent = question;
    $("mode").hidden = false;
    $("pad").hidden = !accepts.box;
    if (accepts.box) {
      frame.player.pause();
      frame.outline(null);
    }
    if (accepts.place) {
      $("map").classList.add("aiming");
      chart.map.on("click", this.onMapClick);
      if (!accepts.box) bringUp("map");
    }
    return promise;
  },

  onMapClick: (event) => mode.end({ place: event.latlng }),

  end(answer = {}) {
    if (!this.current) return;
    $("mode").hidden = $("pad").hidden = true;
    $("map").classList.remove("aiming");
    chart.map?.off("click", this.onMapClick);
    $("list").focus();
    frame.update();
    this.current.resolve(answer);
    this.current = null;
  },
};

$("mode").lastChild.onclick = () => mode.end();
$("map").addEventListener("keydown", (event) => {
  if (event.key === "Enter" && mode.current?.accepts.place) mode.end({ place: chart.map.getCenter() });
});
$("pad").onpointerdown = (down) => {
  const { x, y, width, height } = $("pad").getBoundingClientRect();
  const boxTo = (event) => {
    const inside = (value) => Math.min(Math.max(value, 0), 1);
    const across = [down, event].map((one) => inside((one.clientX - x) / width));
    const downward = [down, event].map((one) => inside((one.clientY - y) / height));
    return [Math.min(...across), Math.min(...downward), Math.max(...across), Math.max(...downward)];
  };
  $("pad").setPointerCapture(down.pointerId);
  $("pad").onpointermove = (event) => frame.outline(boxTo(event));
  $("pad").onpointerup = (event) => {
    $("pad").onpointermove = $("pad").onpointerup = null;
    const box = boxTo(event);
    if (Math.min((box[2] - box[0]) * width, (box[3] - box[1]) * height) >= 3) mode.end({ box });
  };
};

const position = (place) => [Math.min(Math.max(place.lat, -90), 90), place.wrap().lng];

async function move(those = targets()) {
  if (!chart.map) return toast("These results have no positions, so there is no map.");
  if (!those.length) return;
  const { place } = await mode.ask(`Click where ${described(those)} stands, or pan and press Enter`, { place: true });
  if (place) act(`Moved: ${described(those)}`, { do: "move", position: position(place) }, those, { review: "corrected" });
}

async function turn() {
  const [those, sign] = [targets(), targets().find(isPlaced)];
  if (!sign) return toast("Only a sign with a position can be turned.");
  const { place } = await mode.ask(`Click a point that ${described(those)} faces, or pan and press Enter`, { place: true });
  if (!place) return;
  const way = chart.map.project(place, 22).subtract(chart.map.project(chart.of(sign), 22));
  const facing = Math.round((Math.atan2(way.x, -way.y) * 180) / Math.PI + 360) % 360;
  act(`Turned: ${described(those)}`, { do: "turn", facing }, those, { review: "corrected" });
}

async function merge() {
  let those = targets();
  if (those.length === 1) {
    const { sign } = await mode.ask(`Click the sign that is the same as ${described(those)}`, { sign: true });
    those = sign && sign.id !== those[0].id ? [...those, sign] : [];
  }
  if (!those.length) return;
  const kept = those.find((sign) => sign.id === view.sign) ?? those[0];
  choose(kept);
  act(`Merged: ${counted(those.length, "sign")}`, { do: "merge" }, [kept, ...those.filter((sign) => sign !== kept)], { review: "corrected" });
}

async function rename() {
  const those = targets();
  const to = those.length && (await picker.ask(those.find((sign) => sign.id === view.sign) ?? those[0]));
  if (to) settle(`Renamed to ${label(to)}`, { do: "rename", to }, { review: "corrected" }, those);
}

function cutOut(box) {
  const from = frame.sign?.photo ? $("photo") : frame.player;
  const [width, height] = [from.naturalWidth ?? from.videoWidth, from.naturalHeight ?? from.videoHeight];
  const canvas = make("canvas", { width: Math.ceil((box[2] - box[0]) * width), height: Math.ceil((box[3] - box[1]) * height) });
  canvas.getContext("2d").drawImage(from, -box[0] * width, -box[1] * height);
  return canvas.toDataURL();
}

async function add() {
  const accepts = { box: !$("screen").hidden, place: Boolean(chart.map) };
  const ways = [accepts.box && "drag a box around it in the frame", accepts.place && "click where it stands on the map"].filter(Boolean);
  if (!ways.length) return toast("Choose a source with a video first.");
  const { box, place } = await mode.ask(`New sign: ${ways.join(", or ")}`, accepts);
  const source = frame.source?.read ? sources.indexOf(frame.source) : sources.findIndex((one) => one.read);
  const where = box ? { box, time: frame.player.currentTime, photo_of: frame.sign?.photo && frame.sign.id } : place && { position: position(place) };
  const to = where && (await picker.ask(null, box && cutOut(box)));
  if (!to) return;
  const { concerned } = await act(`Added: ${label(to)}`, { do: "add", to, source, ...where }, []);
  const sign = signs.get(concerned?.[0]);
  if (!sign) return;
  choose(sign);
  if (chart.map && !isPlaced(sign)) move([sign]);
}

function tick(those, isOn) {
  for (const sign of those) selected[isOn ? "add" : "delete"](sign.id);
  list.draw();
  hooks.drawn();
}

const tickAll = () => tick(shown, selected.size === 0);

hooks.isDue = (sign) => !sign.review;

hooks.pick = (sign, event, isTick) => {
  if (mode.current?.accepts.sign) return mode.end({ sign });
  const ends = [shown.indexOf(chosen()), shown.indexOf(sign)];
  if (event.shiftKey && !ends.includes(-1)) tick(shown.slice(Math.min(...ends), Math.max(...ends) + 1), true);
  else if (isTick || event.ctrlKey || event.metaKey) tick([sign], !selected.has(sign.id));
  choose(sign, { push: true });
};

hooks.drawn = () => {
  let decided = 0;
  for (const sign of signs.values()) if (sign.review) decided++;
  Object.assign($("progress").firstChild, { max: signs.size || 1, value: decided });
  $("progress").lastChild.textContent = `${number(decided)} of ${number(signs.size)}`;
  $("select-all").textContent = selected.size ? `Untick ${number(selected.size)}` : "Tick all";
  for (const name of ["confirm", "reject", "rename"]) {
    $(name).firstChild.textContent = `${capital(name)} ${selected.size ? number(selected.size) : ""}`;
  }
  for (const button of $("actions").children) button.disabled = !selected.size && !chosen();
  $("undo").disabled = !done.all.length;
  if (!selected.size && !chosen()?.review) $("reset").disabled = true;
};

const ACTIONS = {
  confirm: [["y"], "Confirm", () => settle("Confirmed", { do: "confirm" }, { review: "confirmed" })],
  reject: [["n"], "Reject", () => settle("Rejected", { do: "reject" }, { review: "rejected" })],
  undo: [["z", "Ctrl+z"], "Undo", undo],
  rename: [["r"], "Rename", rename],
  move: [["p"], "Move it to another place", () => move()],
  turn: [["t"], "Turn it to face another way", turn],
  merge: [["u"], "Merge it with another, or the ticked ones", merge],
  add: [["a"], "Add a sign", add],
  reset: [["0"], "Take back every decision on it", () => targets().length && act(`Reset: ${described(targets())}`, { do: "reset" }, targets())],
};
for (const [name, [, , action]] of Object.entries(ACTIONS)) {
  $(name).onclick = () => {
    mode.end();
    $("list").focus({ preventScroll: true });
    action();
  };
}
$("select-all").onclick = tickAll;
KEYS.unshift(
  // A key that is held down decides one sign, not thirty a second.
  ...Object.entries(ACTIONS).map(([name, [keys, meaning]]) => [keys, meaning, (event) => event.repeat || $(name).click()]),
  [["x"], "Tick it, to decide many at once (Shift-click ticks a run)", () => chosen() && tick([chosen()], !selected.has(view.sign))],
  [["Ctrl+a"], "Tick all that are listed", tickAll],
);
KEYS.find(([[key]]) => key === "Escape")[2] = () => (mode.current ? mode.end() : document.activeElement === $("list") ? tick(shown, false) : $("list").focus());
