// What became of every input, and a line on the page when anything is missing.

const STATE_WORDS = { complete: "complete", partial: "incomplete", failed: "failed", copy: "copy" };
const sourcesOf = (sign) => [sign.source, ...(sign.also ?? [])];

function sourcesSummary() {
  const groups = Object.groupBy(sources, (source) => source.state);
  const parts = Object.keys(STATE_WORDS).filter((state) => groups[state]);
  const said = (state) => `${groups[state].length} ${state === "copy" ? "copied" : STATE_WORDS[state]}`;
  return `${counted(sources.length, "source")}: ${parts.map(said).join(", ")}`;
}

function drawSources() {
  const counts = sources.map(() => 0);
  for (const sign of signs.values()) {
    if (sign.review !== "rejected") for (const source of sourcesOf(sign)) counts[source]++;
  }
  const item = (source, place) => {
    const span = source.read && !source.stills && `${clock(source.start)} to ${clock(source.end)}`;
    const found = source.read && (counts[place] ? counted(counts[place], "sign") : "No signs found");
    const report = !data.review && source.report && make("a", { href: source.report }, "Its own report");
    return make(
      "li",
      { "data-tone": source.state },
      make("a", { href: `#source=${place}`, title: source.path }, source.label),
      badge(STATE_WORDS[source.state], source.state),
      (found || report) && make("p", {}, [found, span, report && " "].filter(Boolean).join(" · "), report),
      ...source.notes.map((note) => make("p", { class: "note" }, note)),
    );
  };
  $("sources").querySelector("h2").textContent = sourcesSummary();
  $("sources").querySelector("ul").replaceChildren(...sources.map(item));
}

function tellMissing() {
  const lacking = sources.filter((source) => source.state !== "copy" && (source.state !== "complete" || source.notes.length));
  $("missing").hidden = !lacking.length;
  const notes = sources.length === 1 && sources[0].notes.join(" · ");
  const isWhole = lacking.every((source) => source.state === "complete");
  $("missing").firstChild.textContent = notes || (isWhole ? `${counted(lacking.length, "source")} with notes` : sourcesSummary());
  $("open-sources").hidden = !sources.length;
  if (sources.length > 1) $("open-sources").textContent = counted(sources.length, "source");
}
