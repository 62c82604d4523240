// One image, large, with boxes that the mouse, the keyboard and touch can change.

const REACH = { mouse: 9, pen: 12, touch: 22 }; // screen pixels within which a pointer takes hold of an edge
const KEYS = [
  ["drag", "draw, move or resize"],
  ["Shift drag", "draw over a box"],
  ["right drag", "pan"],
  ["wheel, pinch", "zoom"],
  ["arrows", "move the box; with Shift, by ten"],
  ["Alt arrows", "resize it"],
  ["1 to 9", "its class"],
];

class Editor {
  constructor(work, originals) {
    Object.assign(this, { work, originals, pointers: new Map(), drawing: false, name: work.data.classes[0] });
    this.actions = [
      ["Accept", "A", () => this.finish(this.shapes), "main"],
      ["Empty", "E", () => this.finish([])],
      ["Previous", "P", () => this.step(-1)],
      ["Next", "N", () => this.step(1)],
      ["Undo", "Z", () => this.undo()],
      ["Select", "S", () => this.select((this.selected + 1) % this.shapes.length)],
      ["Keep", "K", () => this.change(() => {})],
      ["Delete", "Delete", () => this.remove()],
      ["Draw", "D", () => this.setDrawing(!this.drawing)],
      ["New box", "B", () => this.add()],
      ["Zoom in", "+", () => this.zoom(1.5)],
      ["Zoom out", "-", () => this.zoom(1 / 1.5)],
      ["Fit", "0", () => this.fit()],
    ];
    const button = ([label, key, act, kind]) => h("button", { onclick: act, class: kind, "aria-keyshortcuts": key }, label, h("kbd", { "aria-hidden": "true" }, key));
    this.buttons = new Map(this.actions.map((action) => [action[0], button(action)]));
    this.classInput = h("input", { list: "classes", size: 12, onchange: () => this.reclassify(this.classInput.value.trim()) });
    [this.title, this.state, this.known] = [h("h2", { dir: "auto" }), h("span", { role: "status" }), h("datalist", { id: "classes" })];
    [this.picture, this.overlay] = [h("img", { alt: "", draggable: "false" }), h("svg", { preserveAspectRatio: "none" })];
    this.stage = h("div", { class: "stage", tabindex: 0, autofocus: true, "aria-label": "The image and its boxes" }, this.picture, this.overlay);
    this.node = h(
      "dialog",
      { "aria-label": "Box editor", onkeydown: (event) => this.key(event) },
      h("header", {}, this.title, this.state, button(["Close", "Esc", () => this.node.close()])),
      this.stage,
      h("footer", {}, [...this.buttons.values()], h("label", {}, "Class", h("kbd", {}, "C"), " ", this.classInput), this.known),
      h("p", { class: "keys" }, KEYS.map(([key, use]) => h("span", {}, h("kbd", {}, key), ` ${use}`))),
    );
    this.stage.addEventListener("pointerdown", (event) => this.press(event));
    this.stage.addEventListener("pointermove", (event) => this.drag(event));
    for (const end of ["pointerup", "pointercancel"]) this.stage.addEventListener(end, (event) => this.release(event));
    this.stage.addEventListener("contextmenu", (event) => event.preventDefault());
    this.stage.addEventListener("wheel", (event) => (event.preventDefault(), this.zoom(1.002 ** -event.deltaY, this.onStage(event))));
    new ResizeObserver(() => this.node.open && this.fit()).observe(this.stage);
  }

  /** Show one of a list of images. The original replaces the embedded picture if it loads at the right size. */
  open(list, image) {
    Object.assign(this, { list, image, shapes: this.work.shapes(image), selected: -1, gesture: null });
    this.picture.src = image.preview;
    const [original, address] = [new Image(), this.originals.get(image.name) ?? image.original];
    original.onload = () => {
      if (this.image === image && `${[original.naturalWidth, original.naturalHeight]}` === `${image.size}`) this.picture.src = original.src;
    };
    if (address) original.src = address;
    this.title.textContent = image.name;
    if (!this.node.open) this.node.showModal();
    this.stage.focus();
    this.fit();
  }

  step(by) {
    const next = this.list[this.list.indexOf(this.image) + by];
    if (next) this.open(this.list, next);
    return next;
  }

  finish(shapes) {
    this.work.set(this.image, shapes.filter((shape) => shape.kept));
    if (!this.step(1)) this.node.close();
  }

  undo() {
    const image = this.work.undo();
    if (image && image !== this.image) return this.open(this.list, image);
    this.shapes = this.work.shapes(this.image);
    this.select(this.selected < this.shapes.length ? this.selected : -1);
  }

  commit() {
    this.work.set(this.image, this.shapes);
    this.shapes = this.work.shapes(this.image);
    this.paint();
  }

  /** Change the selected box. Whatever is touched is kept. */
  change(edit) {
    const shape = this.shapes[this.selected];
    if (!shape) return;
    edit(shape);
    shape.kept = true;
    this.commit();
  }

  select(index) {
    this.selected = this.shapes[index] ? index : -1;
    this.paint();
  }

  remove() {
    if (this.selected < 0) return;
    this.shapes.splice(this.selected, 1);
    this.selected = -1;
    this.commit();
  }

  add() {
    const [width, height] = [this.stage.clientWidth, this.stage.clientHeight];
    const corners = [0.4, 0.6].flatMap((share) => this.inImage([share * width, share * height]));
    this.selected = this.shapes.push({ box: this.tidy(corners), name: this.name, status: "given", kept: true }) - 1;
    this.commit();
  }

  reclassify(name) {
    if (!name) return;
    this.name = name;
    this.change((shape) => (shape.name = name));
    this.stage.focus();
  }

  setDrawing(on) {
    this.drawing = on;
    this.buttons.get("Draw").setAttribute("aria-pressed", on);
  }

  /** In order, within the image, at least a pixel wide and high, and to a tenth of a pixel. */
  tidy([xa, ya, xb, yb]) {
    const span = (a, b, end) => {
      const low = Math.min(Math.max(Math.min(a, b), 0), end - 1);
      return [low, Math.min(Math.max(a, b, low + 1), end)].map((value) => Math.round(value * 10) / 10);
    };
    const [[x0, x1], [y0, y1]] = [span(xa, xb, this.image.size[0]), span(ya, yb, this.image.size[1])];
    return [x0, y0, x1, y1];
  }

  moved([x0, y0, x1, y1], dx, dy) {
    dx = Math.min(Math.max(dx, -x0), this.image.size[0] - x1);
    dy = Math.min(Math.max(dy, -y0), this.image.size[1] - y1);
    return this.tidy([x0 + dx, y0 + dy, x1 + dx, y1 + dy]);
  }

  key(event) {
    event.stopPropagation();
    if (event.target === this.classInput) return;
    const key = { Backspace: "Delete", "=": "+", Enter: event.target === this.stage ? "A" : "" }[event.key] ?? event.key;
    const arrow = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[key];
    const action = this.actions.find((action) => action[1].toLowerCase() === key.toLowerCase());
    if ((event.ctrlKey || event.metaKey) && key !== "z") return;
    if (arrow && this.selected >= 0) {
      const [dx, dy] = arrow.map((value) => value * (event.shiftKey ? 10 : 1));
      const resized = ([x0, y0, x1, y1]) => this.tidy([x0, y0, Math.max(x1 + dx, x0 + 1), Math.max(y1 + dy, y0 + 1)]);
      this.change((shape) => (shape.box = event.altKey ? resized(shape.box) : this.moved(shape.box, dx, dy)));
    } else if (arrow && this.scale > this.fitted * 1.01) this.pan(-80 * arrow[0], -80 * arrow[1]);
    else if (arrow) this.step(arrow[0] + arrow[1]);
    else if (/^[1-9]$/.test(key)) this.reclassify(this.work.classes()[key - 1]);
    else if (key.toLowerCase() === "c") this.classInput.focus(), this.classInput.select();
    else if (action) action[2]();
    else return;
    event.preventDefault();
  }

  onStage(event) {
    const frame = this.stage.getBoundingClientRect();
    return [event.clientX - frame.left, event.clientY - frame.top];
  }

  inImage(point) {
    return point.map((value, axis) => (value - this.corner[axis]) / this.scale);
  }

  /** The box under a point, and which of its four sides are held: all of them, inside it. Edges and small boxes win. */
  under([x, y], reach) {
    const hits = this.shapes.flatMap(({ box, kept }, index) => {
      const near = Math.min(reach, Math.max(box[2] - box[0], box[3] - box[1]) / 4);
      if (x < box[0] - reach || x > box[2] + reach || y < box[1] - reach || y > box[3] + reach) return [];
      const sides = [x < box[0] + near, y < box[1] + near, x > box[2] - near, y > box[3] - near];
      const edge = sides.includes(true);
      const rank = [edge && index === this.selected, kept && edge, kept, edge, -(box[2] - box[0]) * (box[3] - box[1])];
      return kept || edge || index === this.selected ? [{ index, rank, sides: edge ? sides : null }] : [];
    });
    return hits.sort((a, b) => b.rank.map((value, k) => value - a.rank[k]).find(Boolean) ?? 0)[0];
  }

  press(event) {
    this.stage.setPointerCapture(event.pointerId);
    this.pointers.set(event.pointerId, this.onStage(event));
    if (this.pointers.size > 1 || event.button) {
      this.shapes = this.work.shapes(this.image);
      this.gesture = { pans: true };
      return this.select(this.selected);
    }
    const start = this.inImage(this.onStage(event));
    const hit = !this.drawing && !event.shiftKey && this.under(start, REACH[event.pointerType] / this.scale);
    this.gesture = { start, sides: hit?.sides, box: hit ? [...this.shapes[hit.index].box] : null, begun: false };
    this.select(hit ? hit.index : -1);
  }

  drag(event) {
    const [point, before, gesture] = [this.onStage(event), this.pointers.get(event.pointerId), this.gesture];
    if (!before || !gesture) {
      const hit = !this.drawing && this.under(this.inImage(point), REACH.mouse / this.scale);
      const compass = hit?.sides && [1, 3, 0, 2].map((side) => (hit.sides[side] ? "wnes"[side] : "")).join("");
      this.stage.style.cursor = compass ? `${compass}-resize` : hit ? "move" : "crosshair";
      return;
    }
    this.pointers.set(event.pointerId, point);
    if (gesture.pans) {
      const other = [...this.pointers.values()].find((one) => one !== point);
      const apart = (one) => Math.hypot(one[0] - other[0], one[1] - other[1]) + 1;
      return other ? this.zoom(apart(point) / apart(before), other) || this.pan((point[0] - before[0]) / 2, (point[1] - before[1]) / 2) : this.pan(point[0] - before[0], point[1] - before[1]);
    }
    const shift = this.inImage(point).map((value, axis) => value - gesture.start[axis]);
    if (!gesture.begun && Math.hypot(...shift) * this.scale < 3) return;
    if (!gesture.box) {
      Object.assign(gesture, { box: [...gesture.start, ...gesture.start], sides: [false, false, true, true] });
      this.selected = this.shapes.push({ name: this.name, status: "given" }) - 1;
    }
    const stretched = gesture.sides && this.tidy(gesture.box.map((value, side) => value + (gesture.sides[side] ? shift[side % 2] : 0)));
    Object.assign(this.shapes[this.selected], { box: stretched || this.moved(gesture.box, ...shift), kept: true, outline: null });
    gesture.begun = true;
    this.paint();
  }

  release(event) {
    this.pointers.delete(event.pointerId);
    if (this.gesture?.begun) this.commit(), this.setDrawing(false);
    if (!this.pointers.size) this.gesture = null;
  }

  fit() {
    const room = [this.stage.clientWidth, this.stage.clientHeight];
    this.scale = this.fitted = Math.min(...room.map((side, axis) => (side - 16) / this.image.size[axis]));
    this.corner = room.map((side, axis) => (side - this.scale * this.image.size[axis]) / 2);
    this.paint();
  }

  /** About a point of the stage; by default the selected box, or else the middle. */
  zoom(factor, point) {
    const [box, middle] = [this.shapes[this.selected]?.box, [this.stage.clientWidth / 2, this.stage.clientHeight / 2]];
    const focus = point || !box ? this.inImage(point ?? middle) : [(box[0] + box[2]) / 2, (box[1] + box[3]) / 2];
    this.scale = Math.min(Math.max(this.scale * factor, this.fitted), Math.max(24, this.fitted));
    if (this.scale === this.fitted) return this.fit();
    this.corner = focus.map((value, axis) => (point ?? middle)[axis] - value * this.scale);
    this.paint();
  }

  pan(dx, dy) {
    this.corner = [this.corner[0] + dx, this.corner[1] + dy];
    this.paint();
  }

  paint() {
    const [[width, height], scale, chosen, classes] = [this.image.size, this.scale, this.shapes[this.selected], this.work.classes()];
    for (const layer of [this.picture, this.overlay]) {
      layer.style.cssText = `left:${this.corner[0]}px;top:${this.corner[1]}px;width:${width * scale}px;height:${height * scale}px`;
    }
    const named = classes.length > 1 ? this.shapes.filter((shape) => shape.kept || shape === chosen) : [];
    const labels = named.map(({ box, name }) => h("text", { x: box[0] + 3 / scale, y: box[1] + 14 / scale, "font-size": 13 / scale, "stroke-width": 3 / scale }, name));
    const handles = chosen ? [0, 2].flatMap((x) => [1, 3].map((y) => h("circle", { cx: chosen.box[x], cy: chosen.box[y], r: 5 / scale }))) : [];
    this.overlay.setAttribute("viewBox", `0 0 ${width} ${height}`);
    this.overlay.replaceChildren(...this.shapes.map(drawn), ...labels, ...handles);
    const [count, place] = [this.shapes.filter((shape) => shape.kept).length, `${this.list.indexOf(this.image) + 1} of ${this.list.length}`];
    const status = this.work.isReviewed(this.image) ? "reviewed" : `${this.image.status}, doubt ${this.image.doubt.toFixed(2)}`;
    this.state.textContent = `${place} · ${status} · ${count} ${count === 1 ? "box" : "boxes"}${chosen ? ` · selected: ${chosen.box.join(", ")}` : ""}`;
    this.classInput.value = chosen?.name ?? this.name;
    this.known.replaceChildren(...classes.map((name, k) => h("option", { value: name }, k < 9 ? `key ${k + 1}` : "")));
    this.buttons.get("Delete").disabled = !chosen;
    this.buttons.get("Keep").disabled = !chosen || chosen.kept;
    this.buttons.get("Undo").disabled = !this.work.history.length;
    if (this.node.getRootNode().activeElement?.disabled ?? true) this.stage.focus();
  }
}
