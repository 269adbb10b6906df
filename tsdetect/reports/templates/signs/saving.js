// Decisions go to the server one at a time, in order, and again until it answers.
// The page moves on at once, and shows what is not yet saved.

const saving = {
  RETRY_MS: 1000,
  POLL_MS: 1500,
  version: data.review.version,
  queue: [],
  isCutOff: false,
  /** Revisions as the user saw them, moved on only by this tab's own actions. */
  seen: new Map(),

  /** `hoped` is shown on each sign until the server answers. Resolves to its answer. */
  send(fields, targets = [], hoped = {}) {
    const { promise, resolve } = Promise.withResolvers();
    const id = crypto.randomUUID();
    for (const sign of targets) if (!this.seen.has(sign.id)) this.seen.set(sign.id, sign.revision);
    const undoing = targets.map((sign) => [sign, Object.fromEntries(Object.keys(hoped).map((key) => [key, sign[key]]))]);
    for (const sign of targets) Object.assign(sign, hoped);
    this.queue.push({ fields: { ...fields, id, list: data.review.list }, ids: targets.map((sign) => sign.id), hoped, undoing, resolve });
    if (this.queue.length === 1) this.work();
    return Object.assign(promise, { id });
  },

  async work() {
    while (this.queue.length) {
      this.draw();
      const job = this.queue[0];
      const body = JSON.stringify({ ...job.fields, signs: job.ids.map((id) => [id, this.seen.get(id)]) });
      const answer = await this.ask({ method: "POST", body });
      if (!answer) {
        await new Promise((resolve) => setTimeout(resolve, this.RETRY_MS));
        continue;
      }
      this.queue.shift();
      if (answer.refusal) for (const [sign, fields] of job.undoing) Object.assign(sign, fields);
      else {
        const own = job.fields.do === "undo" ? this.seen : new Set(job.ids);
        for (const sign of answer.signs) if (own.has(sign.id)) this.seen.set(sign.id, sign.revision);
      }
      if (!this.queue.length) this.seen.clear();
      this.accept(answer);
      job.resolve(answer);
    }
    this.draw();
  },

  async ask(options) {
    try {
      const answer = await (await fetch(`api/changes/${this.version}`, options)).json();
      this.isCutOff = false;
      return answer;
    } catch {
      this.isCutOff = true;
      this.draw();
    }
  },

  accept(answer) {
    this.trouble = answer.trouble;
    if (answer.epoch === data.review.epoch) this.version = answer.version;
    else this.version = 0; // The server was started again, and the next poll reloads the page.
    const fresh = new Map(answer.signs.map((sign) => [sign.id, sign]));
    for (const job of this.queue) for (const id of job.ids) if (fresh.has(id)) Object.assign(fresh.get(id), job.hoped);
    if (answer.signs.length || answer.gone.length || answer.refusal) update(answer.signs, answer.gone);
  },

  async poll() {
    const { version } = this;
    const answer = !this.queue.length && !document.hidden && (await this.ask());
    if (answer && !this.queue.length && version === this.version) {
      if (answer.epoch !== data.review.epoch) return location.reload();
      this.accept(answer);
      this.draw();
    }
    setTimeout(() => this.poll(), this.POLL_MS);
  },

  draw() {
    const unsaved = this.queue.length ? `${counted(this.queue.length, "decision")} not saved yet` : "All decisions are saved";
    const trouble = this.isCutOff ? `tsdetect review does not answer. ${unsaved}. Start it again, and keep this tab open.` : this.trouble;
    $("saved").textContent = this.queue.length ? "Saving…" : "Saved";
    $("trouble").textContent = trouble ?? "";
    $("trouble").hidden = !trouble;
  },
};

addEventListener("beforeunload", (event) => saving.queue.length && event.preventDefault());
setTimeout(() => saving.poll(), saving.POLL_MS);
