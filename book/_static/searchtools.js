// Takes the place of Sphinx's file of this name, and searches what tools/search.py gathers.
// Pages rank by where they have the words (title, then headings) and then by how often.
"use strict";

const Search = (() => {
  const WORD = /\d+\.\d+|[\p{L}\p{N}_]+/gu;
  const MATHS = /(\x01[^\x02]*\x02)/;
  const SECTIONS_SHOWN = 3;
  const WORDS_QUOTED = 40;
  const query = new URLSearchParams(location.search).get("q")?.trim() ?? "";

  const add = (parent, tag, properties = {}) =>
    parent.appendChild(Object.assign(document.createElement(tag), properties));
  const load = (path) => add(document.head, "script", { src: document.documentElement.dataset.content_root + path });
  const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
  const best = (items) => items.sort((a, b) => b.score - a.score);

  const stems = new Map();
  const stem = (word) => {
    if (!stems.has(word)) {
      // Without accents, and with one spelling of "generalisation".
      const plain = word.toLowerCase().normalize("NFD").replace(/\p{M}/gu, "");
      stems.set(word, new Stemmer().stemWord(plain.replace(/(?<=...)iz(?=e|ing|ation)/, "is")));
    }
    return stems.get(word);
  };
  const wordsOf = (text) => text.split(MATHS).filter((_, i) => i % 2 === 0).join(" ").match(WORD) ?? [];

  // A test for each word of the query. A word that the book lacks stands for those that contain it.
  const termsOf = (pages) => {
    const texts = pages.flatMap((page) => page.sections.flatMap((one) => [one.title, ...one.passages.map((p) => p[1])]));
    const known = new Set(wordsOf(texts.join(" ")).map(stem));
    const words = wordsOf(query);
    const telling = words.filter((word) => !stopwords.includes(word.toLowerCase()));
    return (telling.length ? telling : words).map(stem).map((term) =>
      known.has(term) || term.length < 3 ? (word) => stem(word) === term : (word) => stem(word).includes(term));
  };

  const rank = (pages, terms) => {
    const counts = (text) => {
      const words = wordsOf(text);
      return terms.map((term) => words.filter(term).length);
    };
    const share = (found) => found.filter(Boolean).length / terms.length;
    const phrase = wordsOf(query).join(" ").toLowerCase();
    const plain = (text) => wordsOf(text).join(" ").toLowerCase();
    // "Theorem 4.2" and "(4.2)" name one passage, which begins with them.
    const name = /^\d+\.\d+$/.test(phrase) ? `equation ${phrase}` : phrase;
    const label = name.replace(/[ .]/g, "-");
    const isNamed = (text) => /\d\.\d/.test(name) && `${plain(text)} `.startsWith(`${name} `);

    const rankSection = (section, inTitle) => {
      const inHeading = counts(section.title);
      const passages = best(section.passages.map(([anchor, text]) => {
        const found = counts(text);
        const whole = share(found) === 1;
        const score = share(found) + (whole && terms.length > 1 && plain(text).includes(phrase)) + 20 * (anchor === label && isNamed(text));
        return { anchor, text, found, score };
      }));
      const inText = terms.map((_, i) => sum(passages.map((one) => one.found[i])));
      const own = terms.map((_, i) => inHeading[i] + inText[i]);
      if (!sum(own) || own.some((count, i) => !count && !inTitle[i])) return [];
      const named = isNamed(section.title) || section.title.split(".").at(-1) === query && section.title.includes("ntk_utils.");
      const score = 20 * named + 3 * share(inHeading) + 2 * (passages[0]?.score ?? 0) + Math.log1p(Math.min(...inText));
      const [passage] = passages;
      const anchor = !named && (share(inHeading) < 1 || passage?.score > 20) && passage?.anchor || section.anchor;
      return [{ title: section.title, anchor, passage, score }];
    };

    return best(pages.filter((page) => page.sections.length).flatMap(({ page, sections }) => {
      const title = sections[0].title;
      const inTitle = counts(title);
      const found = best(sections.flatMap((section) => rankSection(section, inTitle)));
      if (!found.length) return [];
      return [{ page, title, found, score: 6 * share(inTitle) + found[0].score + Math.log(found.length) }];
    }));
  };

  // Text stays text; only what was a formula in the book is given to MathJax.
  const write = (parent, text, matches, limit = Infinity) => {
    const pieces = text.split(MATHS).flatMap((part, i) => (i % 2 ? [part] : part.split(new RegExp(`(${WORD.source})`, "u"))));
    const isMaths = (piece) => piece.startsWith("\x01");
    const isFound = (piece) => !isMaths(piece) && /^[\p{L}\p{N}_]/u.test(piece) && matches(piece);
    // Words and the gaps between them alternate.
    let start = pieces.length > 2 * limit ? Math.max(0, pieces.findIndex(isFound) - 24) : 0;
    if (start < 8) start = 0;
    const end = start + 2 * limit;
    if (start) parent.append("… ");
    for (const piece of pieces.slice(start, end)) {
      if (isMaths(piece)) add(parent, "span", { className: "math", textContent: `\\(${piece.slice(1, -1)}\\)` });
      else if (isFound(piece)) add(parent, "mark", { textContent: piece });
      else parent.append(piece);
    }
    if (end < pieces.length) parent.append(" …");
    parent.normalize();
  };

  const show = (pages) => {
    const output = document.getElementById("search-results");
    const terms = termsOf(pages);
    const results = terms.length ? rank(pages, terms) : [];
    const matches = (word) => terms.some((term) => term(word));
    output.firstChild.textContent = results.length
      ? `Found on ${results.length} ${results.length === 1 ? "page" : "pages"}.`
      : "No section has all of these words. Try fewer, or the glossary.";
    for (const { page, title, found } of results) {
      write(add(add(output, "h2"), "a", { href: `${page}.html` }), title, () => false);
      let parent = output;
      found.forEach((section, index) => {
        if (index === SECTIONS_SHOWN) {
          parent = add(output, "details");
          add(parent, "summary", { textContent: `${found.length - index} more on this page` });
        }
        const entry = add(parent, "p", { className: "ntk-found" });
        const heading = section.title === title ? "At the start" : section.title;
        write(add(entry, "a", { href: `${page}.html#${section.anchor}` }), heading, matches);
        if (section.passage) write(entry, section.passage.text, matches, WORDS_QUOTED);
      });
    }
    if (output.querySelector(".math")) {
      window.MathJax = { startup: { elements: [...output.querySelectorAll(".math")] } };
      load("_static/mathjax/tex-chtml.js");
    }
  };

  addEventListener("DOMContentLoaded", () => {
    const output = document.getElementById("search-results");
    if (!query || DOCUMENTATION_OPTIONS.pagename !== "search") return;
    document.querySelectorAll('input[name="q"]').forEach((field) => (field.value = query));
    add(output, "p", { role: "status", textContent: "Searching…" });
    load("passages.js");
  });

  // The theme still loads Sphinx's index, which is left empty.
  return { show, setIndex() {} };
})();
