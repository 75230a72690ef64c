// Once the maths is typeset, make every slide fit, and only then start reveal.js.
const WIDTH = 1200;
const HEIGHT = 670;
// Figures give way before the type does, down to this height.
const LOWEST_FIGURE = 340;

function fit(section) {
  const body = section.querySelector(".body");
  const room = HEIGHT - (section.offsetHeight - body.offsetHeight);
  const figures = [...body.querySelectorAll("figure")];
  // A slider redraws at a new width only when it is told of an input.
  const resize = (width) => figures.forEach((figure) => {
    figure.style.width = `${width}px`;
    figure.querySelector("input")?.dispatchEvent(new Event("input"));
  });
  for (let width = WIDTH; figures.length && width > 300; width -= 20) {
    resize(width);
    if (body.offsetHeight <= room || figures[0].offsetHeight <= LOWEST_FIGURE) break;
  }
  let size = 100;
  while (size > 40 && (body.offsetHeight > room || body.scrollWidth > WIDTH)) {
    body.style.fontSize = `${(size -= 2)}%`;
  }
}

// A slider that has the focus must not take a clicker's keys. It answers to + and - instead.
addEventListener("keydown", (event) => {
  const slider = document.querySelector(".present input[type=range]");
  if (!slider || event.ctrlKey || event.metaKey || event.altKey) return;
  const step = { "+": 1, "=": 1, "-": -1 }[event.key];
  if (step) {
    slider.valueAsNumber += step;
    slider.dispatchEvent(new Event("input"));
  } else if (event.target === slider && !["Tab", "Shift"].includes(event.key)) {
    event.preventDefault();
    event.stopPropagation();
    slider.blur();
    Reveal.triggerKey(event.keyCode);
  }
}, true);

window.MathJax = {
  options: { ignoreHtmlClass: "slides", processHtmlClass: "math" },
  startup: {
    async pageReady() {
      await MathJax.startup.defaultPageReady();
      await Promise.all([document.fonts.ready, ...[...document.images].map((i) => i.decode())]);
      document.querySelectorAll(".slides > section").forEach(fit);
      document.querySelector(".deck").classList.add("reveal");
      await Reveal.initialize({
        width: WIDTH, height: HEIGHT, margin: 0.07, center: false, hash: true, controls: false,
        // Some clickers send the up and down arrows.
        navigationMode: "linear",
        slideNumber: "c/t", transition: "none", scrollActivationWidth: null,
        plugins: [RevealNotes],
      });
    },
  },
};
