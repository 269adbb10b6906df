// Choosing a name: by its picture, or by typing everyday words and a number.

const picker = {
  MOST: 96,
  UNITS: new Map([
    ...["km", "kmh", "kph"].map((word) => [word, "km/h"]),
    ...["m", "metres", "meters"].map((word) => [word, "m"]),
    ...["t", "tons", "tonnes"].map((word) => [word, "t"]),
    ...["ft", "feet"].map((word) => [word, "ft"]),
    ["mph", "mph"],
    ["percent", "%"],
  ]),
  known: [],
  offered: [],
  place: 0,

  /** Resolves to a family, name, value and unit, or to nothing if the user cancels. */
  ask(sign, picture = sign?.picture) {
    this.sign = sign;
    this.gather();
    const example = $("picker").querySelector("img");
    example.hidden = !picture;
    if (picture) example.src = picture;
    $("words").value = "";
    this.draw();
    $("picker").showModal();
    return new Promise((resolve) => (this.resolve = resolve));
  },

  /** The model's names, and any others in this list. A real crop stands in for a drawing. */
  gather() {
    const key = ({ family, name }) => `${family} ${name ?? ""}`;
    const known = new Map(
      data.review.choices
        .map(([family, name, isDrawn, units], place) => ({ family, name, units, uses: 0, picture: isDrawn ? `api/choices/${place}.webp` : null }))
        .map((choice) => [key(choice), choice]),
    );
    for (const sign of signs.values()) {
      if (sign.review === "rejected") continue;
      if (!known.has(key(sign))) known.set(key(sign), { family: sign.family, name: sign.name, uses: 0 });
      const choice = known.get(key(sign));
      choice.uses++;
      if (sign.name && sign !== this.sign && sign.sure > (choice.best?.sure ?? 0)) choice.best = sign;
    }
    this.known = [...known.values()];
  },

  matching(text) {
    const all = wordsIn(text.replace("%", " percent").replace(/km\/h/i, "kmh"));
    const at = all.findIndex(isNumber);
    const unit = at < 0 ? undefined : this.UNITS.get(all[at + 1]);
    const typed = unit ? all.toSpliced(at + 1, 1) : all;
    const [value, words] = [at < 0 ? undefined : Number(all[at]), typed.filter((word) => !isNumber(word))];
    const found = new Map();
    for (const choice of this.known) {
      if ((unit && !choice.units?.includes(unit)) || !hasWords(vocabulary(choice), words)) continue;
      const isSpeed = choice.units?.includes("mph"); // Its unit follows from the position.
      const spelt = isSpeed ? choice.name.match(/-(\d+)$/)?.[1] : undefined;
      if (hasWords(vocabulary(choice), typed)) {
        found.set(`${choice.family} ${choice.name}`, { ...choice, value: spelt && Number(spelt), unit: spelt && unit });
      } else if (choice.units && !spelt) {
        found.set(`${choice.family} ${choice.name}`, { ...choice, value, unit: unit ?? (isSpeed ? undefined : choice.units[0]) });
      } else if (spelt && Number.isInteger(value) && value > 0 && value < 200) {
        const name = choice.name.replace(/\d+$/, value); // A limit that the model does not list.
        const key = `${choice.family} ${name}`;
        if (!found.has(key)) found.set(key, { family: choice.family, name, value, unit, uses: 0 });
      }
    }
    // Each part counts only between choices that tie on those before it, and less is better.
    const wanted = words.length || at < 0 ? words : ["speed"];
    const rank = (choice) => {
      const own = wordsIn(label({ family: choice.family, name: choice.name })).filter((word) => !isNumber(word));
      const isTyped = wanted.length > 0;
      return [
        isTyped && !choice.name,
        isTyped && own.join() !== wanted.join(),
        isTyped && !own[0]?.startsWith(wanted[0]),
        !hasWords(own, wanted),
        isTyped && !choice.uses,
        isTyped && own.length,
        choice.family !== this.sign?.family,
        -choice.uses,
        choice.family === "plate",
        choice.family === "regulation",
        !choice.name,
      ];
    };
    const ranked = [...found.values()].map((choice) => [rank(choice), choice]);
    const before = ([one, first], [other, second]) =>
      one.map((part, place) => part - other[place]).find(Boolean) ?? collator.compare(first.name, second.name);
    const offered = ranked.sort(before).slice(0, this.MOST).map(([, choice]) => choice);
    const name = wordsIn(text).join("-").slice(0, 100);
    if (words.length) offered.push({ family: this.sign?.family ?? "other", name, isNew: true });
    return offered;
  },

  draw() {
    this.offered = this.matching($("words").value);
    const option = (choice, place) => {
      const src = choice.picture ?? choice.best?.picture;
      const kind = choice.isNew ? "a new name" : choice.name ? choice.family : "no name";
      const element = make("div", { id: `choice-${place}`, role: "option" }, src ? make("img", { src, alt: "", loading: "lazy" }) : make("i", {}, choice.value && `${choice.value}`), label(choice), make("small", {}, kind));
      element.onclick = () => this.take(place);
      return element;
    };
    $("choices").replaceChildren(...this.offered.map(option));
    this.mark(0);
  },

  mark(place) {
    this.place = Math.max(Math.min(place, this.offered.length - 1), 0);
    for (const [index, element] of [...$("choices").children].entries()) element.ariaSelected = index === this.place;
    $("words").setAttribute("aria-activedescendant", `choice-${this.place}`);
    $("choices").children[this.place]?.scrollIntoView({ block: "nearest" });
  },

  take(place) {
    if (!this.offered[place]) return;
    const { family, name, value, unit } = this.offered[place];
    $("picker").close();
    this.resolve({ family, name, value, unit });
  },
};

$("picker").onclose = () => $("picker").open || picker.resolve();
$("words").oninput = () => picker.draw();
$("words").onkeydown = (event) => {
  const columns = getComputedStyle($("choices")).gridTemplateColumns.split(" ").length;
  const isAtEnd = $("words").selectionStart === $("words").value.length;
  const by = { ArrowDown: columns, ArrowUp: -columns, ArrowRight: isAtEnd && 1, ArrowLeft: picker.place && -1 }[event.key];
  if (by) picker.mark(picker.place + by);
  else if (event.key === "Enter" && !event.isComposing) picker.take(picker.place);
  else return;
  event.preventDefault();
};
