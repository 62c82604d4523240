// The grid of images with its filters, and the way from here to the next run.

const CHUNK = 96; // cards that are added as the end of the grid comes near
const LEGEND = [
  ["found", "found"],
  ["given", "yours"],
  ["unsure", "unsure"],
  ["unsure suggested", "dashed: a suggestion, saved only if you keep it"],
  ["absent suggested", "the best guess in an absent image"],
];

class Gallery {
  constructor(data, host) {
    Object.assign(this, { data, host, work: new Work(data, host), originals: new Map(), cards: new Map() });
    this.editor = new Editor(this.work, this.originals);
    const choice = (label, ...values) => h("select", { "aria-label": label, onchange: () => this.filter() }, h("option", { value: "" }, `${label}: all`), values.map((value) => h("option", { value }, value)));
    this.search = h("input", { type: "search", placeholder: "Search by name", "aria-label": "Search by name", oninput: () => this.filter() });
    [this.byClass, this.byStatus] = [choice("Class", ...this.work.classes()), choice("Status", "found", "unsure", "absent", "given")];
    this.byReview = choice("Review", "reviewed", "not reviewed");
    [this.count, this.notice, this.grid, this.end] = [h("span", { role: "status" }), h("div", { class: "notice", role: "status" }), h("div", { class: "grid" }), h("p")];
    this.actions = [h("button", { class: host.refit ? "" : "main", onclick: () => this.save() }, "Save corrections")];
    if (host.refit) this.actions.push(h("button", { class: "main", onclick: (event) => this.refit(event.target) }, "Refit"));
    const filters = h("nav", { "aria-label": "Filters" }, this.search, this.byClass, this.byStatus, this.byReview, this.count, this.actions, this.notice);
    this.node = h("div", { class: host.refit ? "page widget" : "page", "data-lm-suppress-shortcuts": "true" }, this.introduction(), filters, this.grid, this.end, this.editor.node);
    this.work.onchange = (image) => (this.cards.get(image)?.replaceWith(this.card(image)), this.tally());
    this.editor.node.addEventListener("close", () => {
      const [card, stale] = [this.cards.get(this.editor.image), this.byReview.value || this.byClass.value];
      if (stale) this.filter();
      else card?.focus();
    });
    new IntersectionObserver(([end]) => end.isIntersecting && this.extend(), { root: host.refit ? this.node : null, rootMargin: "1200px" }).observe(this.end);
    this.filter();
  }

  introduction() {
    const { summary, leftOut, unreadable, others, command, where, next, images } = this.data;
    const details = (title, ...body) => h("details", {}, h("summary", {}, title), ...body);
    const pictures = (other) => h("div", { class: "others" }, other.pictures.map((src) => h("img", { src, alt: `Another concept for ${other.name}` })));
    const picker = h("input", { type: "file", webkitdirectory: true, onchange: (event) => this.useOriginals(event.target.files) });
    const lines = summary.map((line) => h("p", { dir: "auto" }, line));
    return h(
      "header",
      {},
      h("h1", {}, "Review"),
      lines.length > 6 ? details(`${this.data.classes.length} classes`, lines) : lines,
      h("p", {}, "The most doubtful come first. Open an image to correct or accept it.", leftOut > 0 && ` The ${leftOut} least doubtful are not shown.`),
      h("p", { class: "legend" }, LEGEND.map(([kind, words]) => h("span", {}, h("i", { class: kind }), words))),
      next && details("What to run after saving", this.advice()),
      unreadable.length > 0 && details(`${unreadable.length} unreadable`, h("ul", {}, unreadable.map(([name, why]) => h("li", {}, h("bdi", {}, name), `: ${why}`)))),
      command && others.length > 0 && details("Wrong thing boxed? See what else these images share", others.map((other) => h("div", {}, h("p", {}, `To box this instead, run in ${where}: `, h("code", {}, `${command} ${other.pick}`)), pictures(other)))),
      !this.host.refit && images.some((image) => image.alike) && details("Pictures too small? Choose the folder of the originals", h("label", {}, "They stay on this computer. ", picker)),
    );
  }

  advice() {
    const { command, where, next } = this.data;
    return h("p", {}, command ? `Put corrections.csv beside this page, then run in ${where}: ` : "With corrections.csv in your working folder, run: ", h("code", {}, next));
  }

  useOriginals(files) {
    const byPath = new Map([...files].map((file) => [file.webkitRelativePath.replace(/^[^/]*\//, ""), file]));
    for (const { name, alike } of this.data.images) if (alike && byPath.has(name)) this.originals.set(name, URL.createObjectURL(byPath.get(name)));
    this.notice.replaceChildren(`Found ${this.originals.size} originals.`);
  }

  filter() {
    const [words, name, status, review] = [this.search.value.normalize().toLowerCase(), this.byClass.value, this.byStatus.value, this.byReview.value];
    this.shown = this.data.images.filter(
      (image) =>
        image.name.normalize().toLowerCase().includes(words) &&
        (!status || image.status === status) &&
        (!review || this.work.isReviewed(image) === (review === "reviewed")) &&
        (!name || this.work.shapes(image).some((shape, k) => shape.name === name && (shape.kept || !k))),
    );
    this.cards.clear();
    this.grid.replaceChildren();
    this.end.textContent = this.shown.length ? "" : "No image matches these filters.";
    this.extend();
    this.tally();
  }

  extend() {
    this.grid.append(...this.shown.slice(this.grid.children.length, this.grid.children.length + CHUNK).map((image) => this.card(image)));
  }

  card(image) {
    const [reviewed, shapes] = [this.work.isReviewed(image), this.work.shapes(image)];
    const boxes = h("svg", { viewBox: `0 0 ${image.size.join(" ")}`, "aria-hidden": "true" }, shapes.filter((shape, k) => shape.kept || !k).map(drawn));
    const status = reviewed ? (shapes.some((shape) => shape.kept) ? "✓ reviewed" : "✓ empty") : `${image.status}, doubt ${image.doubt.toFixed(2)}`;
    const card = h(
      "button",
      { class: "card", onclick: () => this.editor.open(this.shown, image) },
      h("span", { class: "picture" }, h("img", { src: image.preview, alt: "", loading: "lazy", decoding: "async" }), boxes),
      h("bdi", {}, image.name),
      h("b", {}, status),
    );
    this.cards.set(image, card);
    return card;
  }

  tally() {
    const reviewed = this.data.images.filter((image) => this.work.isReviewed(image)).length;
    this.count.textContent = `${this.shown.length} of ${this.data.images.length} shown, ${reviewed} reviewed`;
    for (const button of this.actions) button.disabled = !reviewed;
    if (this.work.failed) this.notice.replaceChildren("This browser does not keep your work. Save it before you leave.");
  }

  save() {
    const address = URL.createObjectURL(new Blob([this.work.csv()], { type: "text/csv" }));
    h("a", { href: address, download: "corrections.csv" }).click();
    if (this.data.next) this.notice.replaceChildren(this.advice());
  }

  refit(button) {
    Object.assign(button, { disabled: true, textContent: "Refitting…" });
    this.host.refit(Object.fromEntries(this.work.corrections()));
  }
}

/** `host` keeps the work (`load`, `store`), and in a notebook can `refit`. */
function mount(element, data, style, host) {
  const shell = h("div", { "data-lm-suppress-shortcuts": "true" });
  shell.attachShadow({ mode: "open" }).append(h("style", {}, style), new Gallery(data, host).node);
  element.replaceChildren(shell);
}
