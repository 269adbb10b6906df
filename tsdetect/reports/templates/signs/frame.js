// The frame that shows a sign best: a photo, or a video stopped there and ready to play.
// Spare players wait at the signs that come next, so that moving on needs no seek.

const frame = {
  INSIDE: 0.002, // seconds past a frame's start, whatever the rounding
  players: Array.from({ length: 3 }, () => make("video", { controls: "", playsinline: "", preload: "auto" })),
  sign: null,
  source: null,
  upcoming: [],

  get player() {
    return this.players[0];
  },

  timeOf(sign, source = sources[sign.source]) {
    return Math.max((sign?.best_time ?? source.start) - source.start, 0) + this.INSIDE;
  },

  isAt(player, source, time) {
    return player.getAttribute("src") === source.video && !player.error && Math.abs(player.currentTime - time) < 0.001;
  },

  /** The player that is at this moment already, or else the one that is longest unused. */
  cue(source, time, busy = []) {
    const player = this.players.find((one) => this.isAt(one, source, time)) ?? this.players.findLast((one) => !busy.includes(one));
    if (player.getAttribute("src") !== source.video || player.error) player.src = source.video;
    if (!this.isAt(player, source, time)) player.currentTime = time;
    return player;
  },

  /** Without a sign, the start of the source. */
  show(sign, source, upcoming = []) {
    Object.assign(this, { sign, source, upcoming });
    this.player.pause();
    const hadFocus = document.activeElement === this.player;
    const isVideo = Boolean(source?.video) && !sign?.photo && (!sign || sign.best_time != null);
    if (isVideo) {
      const player = this.cue(source, this.timeOf(sign, source));
      this.players = [player, ...this.players.filter((one) => one !== player)];
    }
    for (const player of this.players) player.classList.toggle("front", isVideo && player === this.player);
    if (hadFocus) this.player.focus();
    $("photo").hidden = !sign?.photo;
    if (sign?.photo) $("photo").src = sign.photo;
    this.tell(isVideo || sign?.photo ? "" : this.whyNone());
    this.update();
  },

  whyNone() {
    if (!this.source) return this.sign ? "No footage shows this sign." : "";
    if (!this.source.read) return this.source.notes.join(" ") || "This source was not read.";
    if (this.source.stills && !this.sign) return "Choose a sign to see its photo.";
    if (this.sign && !this.sign.file && this.sign.best_time == null) return "This sign was added on the map.";
    return `The results hold no ${this.source.stills ? "photo" : "video"} of ${this.source.label}. A run without --no-video writes it.`;
  },

  tell(message) {
    $("no-frame").textContent = message;
    $("no-frame").hidden = !message;
    $("screen").hidden = Boolean(message) || !this.source;
  },

  lost(link) {
    const name = new TextDecoder().decode(Uint8Array.from(unescape(link), (letter) => letter.charCodeAt(0)));
    this.tell(`${name} cannot be shown: it is not there, or this browser cannot read it. Move the whole result folder, not the page alone.`);
  },

  update() {
    const { player, sign } = this;
    const photo = $("photo");
    const isVideo = player.classList.contains("front");
    if (isVideo && player.error) return this.lost(this.source.video);
    const isAtSign = !isVideo || (player.paused && this.isAt(player, this.source, this.timeOf(sign, this.source)));
    const isReady = isVideo ? player.readyState >= player.HAVE_CURRENT_DATA && !player.seeking : photo.complete;
    const shape = isVideo ? player.videoWidth / player.videoHeight : photo.naturalWidth / photo.naturalHeight;
    if (shape) $("screen").style.setProperty("--shape", shape);
    $("screen").classList.toggle("waiting", isAtSign && !isReady);
    this.outline(isAtSign && isReady && sign?.box);
    if (isReady) this.prepare();
  },

  outline(box) {
    $("ring").hidden = !box;
    if (box) $("ring").style.inset = [box[1], 1 - box[2], 1 - box[3], box[0]].map((part) => `${part * 100}%`).join(" ");
  },

  prepare() {
    const busy = [this.player];
    for (const sign of this.upcoming.splice(0).slice(0, this.players.length - 1)) {
      for (const src of [sign.picture, sign.photo]) if (src) new Image().src = src;
      if (sources[sign.source]?.video) busy.push(this.cue(sources[sign.source], this.timeOf(sign), busy));
    }
  },

  playOrPause() {
    if (!this.player.classList.contains("front")) return;
    if (this.player.paused) this.player.play().catch(() => {}); // Moving on interrupts it.
    else this.player.pause();
  },
};

for (const player of frame.players) {
  player.muted = true;
  $("screen").prepend(player);
  for (const event of ["loadeddata", "canplay", "seeking", "seeked", "play", "error"]) {
    player.addEventListener(event, () => player === frame.player && frame.update());
  }
}
$("photo").onload = () => frame.update();
$("photo").onerror = () => frame.sign?.photo && frame.lost(frame.sign.photo);
