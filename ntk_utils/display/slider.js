/* Brings each .ntk-slider to life. Sent on one line, so: semicolons, and no line comments. */
(() => {
  const GRID = 1000;
  const add = (parent, tag, attributes = {}, text = "") => {
    const drawn = tag === "svg" || parent instanceof SVGElement;
    const node = drawn
      ? document.createElementNS("http://www.w3.org/2000/svg", tag)
      : document.createElement(tag);
    for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
    node.textContent = text;
    return parent.appendChild(node);
  };
  const stroke = (series) => ({
    fill: "none",
    stroke: series.color,
    "stroke-width": series.dots ? 7 : 2.2,
    "stroke-linecap": series.dots ? "round" : "butt",
    "stroke-linejoin": "round",
    "stroke-dasharray": series.dashes.map((length) => 2.2 * length).join(" ") || "none",
  });

  /* Drawn in screen pixels, so that the type keeps its size on a phone. */
  const drawAxes = (svg, spec, width) => {
    const height = Math.max(250, Math.round(0.56 * width));
    const left = 30 + 7.5 * Math.max(...spec.y.ticks.map(([, text]) => text.length), 1);
    const [top, right, bottom] = [8, width - 14, height - 44];
    const across = (x) => ((right - left) * x) / GRID;
    const down = (y) => (bottom - top) * (1 - y / GRID);
    const write = (text, place) => add(svg, "text", { "text-anchor": "middle", ...place }, text);
    svg.replaceChildren();
    svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
    for (const [x, text] of spec.x.ticks) {
      add(svg, "path", { d: `M${left + across(x)} ${top}V${bottom}`, stroke: "#e8e8e8" });
      write(text, { x: left + across(x), y: bottom + 17 });
    }
    for (const [y, text] of spec.y.ticks) {
      add(svg, "path", { d: `M${left} ${top + down(y)}H${right}`, stroke: "#e8e8e8" });
      write(text, { x: left - 6, y: top + down(y) + 4, "text-anchor": "end" });
    }
    add(svg, "path", { d: `M${left} ${top}V${bottom}H${right}`, fill: "none", stroke: "#222" });
    write(spec.x.label, { x: (left + right) / 2, y: height - 7 });
    write(spec.y.label, { transform: `translate(13 ${(top + bottom) / 2}) rotate(-90)` });
    const area = add(svg, "svg", {
      x: left, y: top, width: right - left, height: bottom - top, style: "overflow:hidden",
    });
    const paths = spec.series.map((series) => add(area, "path", stroke(series)));
    return (frame) => spec.series.forEach((series, index) => {
      const ys = series.y[frame % series.y.length];
      const places = series.x[frame % series.x.length].map(
        (x, i) => `${across(x).toFixed(1)} ${down(ys[i]).toFixed(1)}`);
      paths[index].setAttribute(
        "d", series.dots ? `M${places.join("h0M")}h0` : `M${places.join("L")}`);
    });
  };

  const start = (root) => {
    const spec = JSON.parse(root.dataset.spec);
    const card = add(root, "div", {
      class: "ntk-slider-live",
      "data-lm-suppress-shortcuts": "true",
      style: "background:#fff;color:#111;color-scheme:light;font:13px sans-serif;" +
        "box-sizing:border-box;width:100%;max-width:660px;padding:8px;border-radius:4px",
    });
    const legend = add(card, "div", {
      style: "display:flex;flex-wrap:wrap;gap:2px 14px;justify-content:center",
    });
    for (const series of spec.series) {
      const entry = add(legend, "span");
      const key = add(entry, "svg", { width: 30, height: 10, "aria-hidden": "true" });
      add(key, "path", { d: series.dots ? "M16 5h0" : "M0 5H26", ...stroke(series) });
      entry.append(series.label);
    }
    const svg = add(card, "svg", {
      role: "img", "aria-label": spec.alt, fill: "#111", style: "display:block;width:100%",
    });
    const control = add(card, "label", { style: "display:block;text-align:center;font-size:15px" });
    const readout = add(control, "span");
    const input = add(control, "input", {
      type: "range", min: 0, max: spec.values.length - 1, value: spec.start,
      "aria-label": spec.name,
      style: "display:block;width:90%;height:32px;margin:6px auto;accent-color:#0072B2",
    });
    let drawFrame, drawnWidth;
    const update = () => {
      const width = Math.max(260, svg.clientWidth || 640);
      if (width !== drawnWidth) drawFrame = drawAxes(svg, spec, (drawnWidth = width));
      drawFrame(input.valueAsNumber);
      readout.textContent = `${spec.name} = ${spec.values[input.value]}`;
      input.setAttribute("aria-valuetext", spec.values[input.value]);
    };
    input.addEventListener("input", update);
    input.addEventListener("keydown", (event) => event.stopPropagation());
    new ResizeObserver(() => requestAnimationFrame(update)).observe(card);
    update();
    root.querySelector("img").style.display = "none";
  };

  const startAll = () => document.querySelectorAll(".ntk-slider[data-spec]").forEach((root) => {
    if (!root.querySelector(".ntk-slider-live")) start(root);
  });
  startAll();
  /* JupyterLab may attach an output after it has run its script. */
  setTimeout(startAll, 500);
})();
