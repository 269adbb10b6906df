// The list. Only the rows in view exist, so its length costs nothing.

const list = {
  ROW_HEIGHT: 60,
  TILE_HEIGHT: 128,
  TILE_WIDTH: 112,
  SPARE_LINES: 4,
  made: new Map(),

  get columns() {
    return view.grid ? Math.max(Math.floor($("list").clientWidth / this.TILE_WIDTH), 1) : 1;
  },

  get lineHeight() {
    return view.grid ? this.TILE_HEIGHT : this.ROW_HEIGHT;
  },

  row(sign) {
    const status = statusOf(sign);
    return make(
      "a",
      { id: `row-${sign.id}`, class: "row", role: "option", tabindex: -1, href: `#sign=${sign.id}`, "data-tone": status, draggable: false },
      data.review && make("input", { type: "checkbox", tabindex: -1, "aria-label": "Select" }),
      make("img", { src: sign.picture, alt: "", draggable: false }),
      make("div", {}, make("b", { title: label(sign) }, label(sign)), make("small", {}, sign.remark ?? whereSeen(sign))),
      status ? badge(status) : make("small", {}, `${Math.round(sign.sure * 100)}%`),
    );
  },

  draw() {
    const { columns, lineHeight } = this;
    $("rows").style.height = `${Math.ceil(shown.length / columns) * lineHeight}px`;
    const { scrollTop, clientHeight } = $("list");
    const first = Math.max(Math.floor(scrollTop / lineHeight) - this.SPARE_LINES, 0) * columns;
    const end = (Math.ceil((scrollTop + clientHeight) / lineHeight) + this.SPARE_LINES) * columns;
    const rows = shown.slice(first, end).map((sign, offset) => {
      const [row, place] = [this.made.get(sign) ?? this.row(sign), first + offset];
      row.style.cssText = `top: ${Math.floor(place / columns) * lineHeight}px; height: ${lineHeight}px;
        left: ${((place % columns) * 100) / columns}%; width: ${100 / columns}%`;
      row.ariaCurrent = sign.id === view.sign;
      row.ariaSelected = data.review ? selected.has(sign.id) : sign.id === view.sign;
      row.ariaPosInSet = place + 1;
      row.ariaSetSize = shown.length;
      if (data.review) row.firstChild.checked = selected.has(sign.id);
      return [sign, row];
    });
    const before = this.made;
    this.made = new Map(rows);
    // A row that stays is not moved: that would break off a touch that scrolls the list.
    for (const [sign, row] of before) if (!this.made.has(sign)) row.remove();
    $("rows").append(...rows.map(([, row]) => row).filter((row) => !row.isConnected));
    $("list").setAttribute("aria-activedescendant", `row-${view.sign}`);
  },

  /** Signs have changed, so their rows must be made anew. */
  forget(those) {
    for (const sign of those) {
      this.made.get(sign)?.remove();
      this.made.delete(sign);
    }
  },

  /** Scroll to a sign, with the next line in view too where there is room. */
  reveal(sign) {
    this.draw();
    const place = shown.indexOf(sign);
    if (place < 0) return;
    const [box, line] = [$("list"), this.lineHeight];
    const top = Math.floor(place / this.columns) * line;
    box.scrollTop = Math.min(Math.max(box.scrollTop, top + 2 * line - box.clientHeight), top);
    this.draw();
  },
};

$("list").onscroll = () => list.draw();
new ResizeObserver(() => list.draw()).observe($("list"));
$("rows").onclick = (event) => {
  const row = event.target.closest(".row");
  const isTick = event.target.matches("input");
  if (!row || (!data.review && (event.ctrlKey || event.metaKey))) return;
  if (!isTick) event.preventDefault();
  $("list").focus({ preventScroll: true });
  hooks.pick(signs.get(Number(row.id.slice("row-".length))), event, isTick);
};
