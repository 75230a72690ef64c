window.MathJax = {
  startup: { typeset: false },
  options: { enableAssistiveMml: false, enableMenu: false, menuOptions: { settings: { assistiveMml: false } } },
};

// Most formulas are a letter or two, and recur; copying one is far quicker than setting it.
const formulas = new Map();

function typeset(source) {
  if (!formulas.has(source)) {
    const tex = source.replace(/^\\[([]([^]*)\\[)\]]$/, "$1");
    formulas.set(source, MathJax.tex2chtml(tex, { display: !source.startsWith("\\(") }));
  }
  return formulas.get(source).cloneNode(true);
}

// Replaces the document by `html`, with a running head and page numbers that start at `first`.
async function setPage(html, head, first) {
  document.body.replaceChildren();
  const page = document.createElement("div");
  page.innerHTML = html;
  for (const maths of page.querySelectorAll(".math")) {
    for (const text of [...maths.childNodes]) {
      if (text.nodeType === Node.TEXT_NODE && text.data.trim()) text.replaceWith(typeset(text.data.trim()));
    }
  }
  // Adds the styles of the characters that are new.
  MathJax.startup.document.reset();
  MathJax.startup.document.updateDocument();
  document.getElementById("margins").textContent = `
    @page { @top-left { content: "${CSS.escape(head)}"; } }
    @page :first { counter-increment: page ${first}; }`;
  document.body.append(page);
  await Promise.all([...document.images].map((image) => {
    image.loading = "eager";
    return image.complete || new Promise((done) => { image.onload = image.onerror = done; });
  }));
  document.body.offsetHeight; // a font is fetched only once a layout needs it
  await document.fonts.ready;
}
