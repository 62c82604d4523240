// The corrections: what they are, how they are kept and undone, and the file that they become.

const SVG = ["svg", "rect", "polygon", "circle", "text", "g"];

/** An element. Strings become text, never markup. */
function h(tag, attributes = {}, ...children) {
  const node = SVG.includes(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) node.addEventListener(key.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(key, value);
  }
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

class Work {
  constructor(data, host) {
    Object.assign(this, { data, host, edits: new Map(), history: [], failed: false, onchange: () => {} });
    try {
      const byName = new Map(data.images.map((image) => [image.name, image]));
      for (const [name, edit] of host.load()?.edits ?? []) {
        // A label that came with this round is newer than an edit from an earlier one.
        if (byName.has(name) && (edit.round === data.round || !this.isGiven(byName.get(name)))) this.edits.set(name, edit);
      }
    } catch {
      this.failed = true;
    }
  }

  isGiven(image) {
    return image.status === "given" && image.boxes.every((shape) => shape.status === "given") && !image.partial;
  }

  isReviewed(image) {
    return this.edits.has(image.name) || this.isGiven(image);
  }

  /** A copy of an image's boxes. One that is not `kept` is only a suggestion, and is never saved. */
  shapes(image) {
    const counts = (shape) => ["given", "found"].includes(shape.status) || (shape.status === "unsure" && image.status === "unsure");
    return structuredClone(this.edits.get(image.name)?.shapes ?? image.boxes.map((shape) => ({ ...shape, kept: counts(shape) })));
  }

  set(image, shapes) {
    this.history.push([image, this.edits.get(image.name)]);
    const confirmed = shapes.map(({ box, name, status, kept }) => ({ box, name, kept, status: kept ? "given" : status }));
    this.edits.set(image.name, { round: this.data.round, shapes: confirmed });
    this.changed(image);
  }

  /** Take back the last change, and return the image that it was made in. */
  undo() {
    const [image, before] = this.history.pop() ?? [];
    if (!image) return null;
    if (before) this.edits.set(image.name, before);
    else this.edits.delete(image.name);
    this.changed(image);
    return image;
  }

  changed(image) {
    try {
      this.host.store({ edits: [...this.edits] });
    } catch {
      this.failed = true;
    }
    this.onchange(image);
  }

  classes() {
    const edited = [...this.edits.values()].flatMap((edit) => edit.shapes.map((shape) => shape.name));
    return [...new Set([...this.data.classes, ...edited])];
  }

  /** Every reviewed image, of this round and of earlier ones, with its boxes. */
  corrections() {
    const reviewed = this.data.images.filter((image) => this.isReviewed(image));
    return reviewed.map((image) => [image.name, this.shapes(image).filter((shape) => shape.kept)]);
  }

  /** As the boxes CSV. Text that a spreadsheet would take for a formula gets a prefix. */
  csv() {
    const cell = (text, prefix) => `"${((/^\s*[=+\-@]/.test(text) ? prefix : "") + text).replaceAll('"', '""')}"`;
    const rows = this.corrections().flatMap(([name, shapes]) =>
      shapes.length
        ? shapes.map((shape) => [cell(name, "./"), ...shape.box, 1, "given", cell(shape.name, "'")])
        : [[cell(name, "./"), "", "", "", "", "", "given", ""]],
    );
    return [["image,x0,y0,x1,y1,score,status,class"], ...rows].map((row) => `${row.join(",")}\r\n`).join("");
  }
}

/** The SVG of one box, and of its mask if it has one. */
function drawn(shape) {
  const [x0, y0, x1, y1] = shape.box;
  const place = { x: x0, y: y0, width: x1 - x0, height: y1 - y0 };
  const outline = shape.outline && h("polygon", { points: shape.outline.join(" ") });
  return h("g", { class: `${shape.status} ${shape.kept ? "" : "suggested"}` }, outline, h("rect", { ...place, class: "halo" }), h("rect", place));
}
