// Small comforts. Every page is complete without them.

// Called by the script that tools/downloads.py writes beside each notebook.
function saveNotebook(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "application/x-ipynb+json" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
}

addEventListener("DOMContentLoaded", () => {
  for (const link of document.querySelectorAll('a[href*="_sources/"][href$=".ipynb"]')) {
    link.download = "";
    link.removeAttribute("target");
    // From disk, a browser ignores "download" and shows the JSON.
    if (location.protocol !== "file:") continue;
    link.addEventListener("click", (event) => {
      event.preventDefault();
      const src = link.href.replace(/ipynb$/, "js");
      document.head.append(Object.assign(document.createElement("script"), { src }));
    });
  }

  // On a phone the contents are in a drawer, which would hide the section just chosen.
  for (const drawer of document.querySelectorAll('dialog[id$="sidebar-modal"]')) {
    drawer.addEventListener("click", (event) => event.target.closest("a[href]") && drawer.close());
  }

  const claims = document.querySelector(".ntk-claims");
  if (claims) {
    const fold = () => {
      const all = claims.querySelector(":checked").value === "ntk-all";
      for (const chapter of claims.querySelectorAll("details")) {
        chapter.open = !all || `#${chapter.id}` === location.hash;
      }
    };
    claims.addEventListener("change", fold);
    // Going back restores the choice after the page has loaded.
    addEventListener("pageshow", (event) => event.persisted || fold());
    addEventListener("beforeprint", () => claims.querySelectorAll("details").forEach((one) => (one.open = true)));
    // The theme turns the page on an arrow key.
    claims.addEventListener("keydown", (event) => event.key.startsWith("Arrow") && event.stopPropagation());
    fold();
  }

  const showMeasuringCode = () => {
    if (!location.hash.startsWith("#code-of-")) return;
    const cell = document.getElementById(location.hash.slice(1))?.closest(".cell");
    cell?.querySelectorAll(".ntk-fold").forEach((fold) => (fold.open = true));
  };
  addEventListener("hashchange", showMeasuringCode);
  showMeasuringCode();
});

// Setting the mathematics moves everything below it, and with it the place that a link led to.
addEventListener("load", async () => {
  const target = document.getElementById(location.hash.slice(1));
  if (!target || performance.getEntriesByType("navigation")[0]?.type !== "navigate") return;
  let moved = false;
  for (const kind of ["wheel", "touchmove", "keydown", "pointerdown"]) {
    addEventListener(kind, () => (moved = true), { once: true, passive: true });
  }
  await window.MathJax?.startup?.promise;
  await document.fonts.ready;
  if (!moved) target.scrollIntoView({ behavior: "instant" });
});
