// Searching and paging. A name reaches the page only as a text node or an attribute's value.
"use strict";

const RULES_ON_A_PAGE = 40;
const COLUMNS_BESIDE_TEXT = 24;
const VERDICTS_AT_A_TIME = 25;
const SIGNS = { positive: "+", negative: "\u2212", implied: "\u00b7" };

const folded = (text) => text.normalize("NFC").toLowerCase();
const words = (text) => folded(text).split(/\s+/).filter(Boolean);
const counted = (number) => number.toLocaleString("en");

function add(parent, tag, text = "", className = "") {
  const child = parent.appendChild(document.createElement(tag));
  child.textContent = text;
  if (className) child.className = className;
  return child;
}

function listVerdicts(section) {
  const [controls, search, status, more] =
    [".controls", "input", "output", ".more"].map((name) => section.querySelector(name));
  const results = [...section.querySelectorAll(".result")].map((node) => {
    const parts = node.querySelectorAll(":scope > :is(summary, p, pre)");
    return { node, text: folded([...parts].map((part) => part.textContent).join(" ")) };
  });
  let limit = VERDICTS_AT_A_TIME;

  function draw() {
    const wanted = words(search.value);
    const found = results.filter(({ text }) => wanted.every((word) => text.includes(word)));
    const shown = new Set(found.slice(0, limit));
    for (const result of results) result.node.hidden = !shown.has(result);
    status.textContent = `${counted(shown.size)} of ${counted(found.length)} shown`;
    more.hidden = found.length <= limit;
    return found;
  }

  controls.hidden = results.length <= 10;
  search.oninput = draw;
  more.onclick = () => {
    const next = limit;
    limit *= 4;
    draw()[next].node.querySelector("summary").focus();
  };
  draw();
}

// Returns a function that brings a rule into view.
function listRules(section) {
  const { concepts, spellings, groups, rules } = JSON.parse(section.querySelector("script").text);
  const [viewer, search, status, table, omitted] =
    [".viewer", "input", "output", "table", ".omitted"].map((name) => section.querySelector(name));
  const [order, asText, previous, next] =
    ["order", "text", "previous", "next"].map((name) => section.querySelector(`[name=${name}]`));
  const names = [...concepts, ...new Set(rules.map((rule) => rule.task))];
  const mostUses = rules.reduce((most, rule) => Math.max(most, rule.uses ?? -1), -1);
  let found = rules, searched = new Set(), start = 0, target = null;

  // A whole name matches only itself, so that sum_1 does not find sum_10.
  function term(word) {
    const exactly = names.filter((name) => folded(name) === word);
    const role = exactly.length ? null : { "+": "positive", "!": "negative" }[word[0]];
    const part = role ? word.slice(1) : word;
    const whole = names.filter((name) => folded(name) === part);
    return { role, hits: new Set(whole.length ? whole : names.filter((n) => folded(n).includes(part))) };
  }

  function filter() {
    const typed = folded(search.value.trim());
    const terms = (names.some((name) => folded(name) === typed) ? [typed] : words(typed)).map(term);
    const matches = (rule, { role, hits }) => {
      const roles = { positive: ["positive"], negative: ["negative", "implied"] }[role];
      if (!roles && hits.has(rule.task)) return true;
      return (roles ?? ["positive", "negative"]).some((r) => rule[r].some((c) => hits.has(concepts[c])));
    };
    found = rules.filter((rule) => terms.every((each) => matches(rule, each)));
    found.sort((a, b) => order.value * (a.uses - b.uses));
    searched = new Set(terms.flatMap(({ hits }) => [...hits]));
    turnTo(0);
  }

  // The concepts that these rules use, with those that were searched for first.
  function columnsOf(page) {
    const used = new Set(page.flatMap((rule) => Object.keys(SIGNS).flatMap((role) => rule[role])));
    return [...used].sort((a, b) => searched.has(concepts[b]) - searched.has(concepts[a]) || a - b);
  }

  function drawHead(columns, edges) {
    const row = table.createTHead().insertRow();
    add(row, "th", "Task and rule");
    if (mostUses >= 0) add(row, "th", "Uses", "uses");
    columns.forEach((concept, i) => {
      const name = concepts[concept];
      const cell = add(row, "th", "", `role${edges[i]}${searched.has(name) ? " found" : ""}`);
      add(cell, "span", name).title = name;
    });
    if (columns.length <= COLUMNS_BESIDE_TEXT) add(row, "th", "Fires when", "text");
    for (const cell of row.cells) cell.scope = "col";
  }

  function drawRule(row, rule, columns, edges) {
    const literals = [
      ...rule.positive.map((concept) => spellings[concept]),
      ...rule.negative.map((concept) => `!${spellings[concept]}`),
    ];
    const head = Object.assign(add(row, "th", rule.task), { scope: "row", title: rule.task });
    add(head, "span", ` [${rule.id}]${literals.length ? "" : rule.never ? " never fires" : " always fires"}`);
    if (mostUses >= 0) {
      const cell = add(row, "td", rule.uses === null ? "" : counted(rule.uses), "uses");
      cell.style.setProperty("--share", `${(100 * rule.uses) / (mostUses || 1)}%`);
    }
    const roles = new Map(Object.keys(SIGNS).flatMap((role) => rule[role].map((c) => [c, role])));
    columns.forEach((concept, i) => {
      const role = roles.get(concept);
      const cell = add(row, "td", SIGNS[role], `role${edges[i]} ${role ?? ""}`);
      if (role) cell.title = `${role === "positive" ? "" : "!"}${spellings[concept]}`;
    });
    if (columns.length <= COLUMNS_BESIDE_TEXT) add(row, "td", literals.join(" & ") || String(!rule.never), "text");
  }

  function turnTo(first) {
    start = first;
    const page = found.slice(start, start + RULES_ON_A_PAGE);
    const columns = asText.checked ? [] : columnsOf(page);
    const edges = columns.map((c, i) => (i && groups[c] === groups[columns[i - 1]] ? "" : " edge"));
    table.replaceChildren();
    drawHead(columns, edges);
    const body = table.createTBody();
    page.forEach((rule, i) => {
      const row = body.insertRow();
      row.classList.toggle("first", i > 0 && rule.task !== page[i - 1].task);
      row.classList.toggle("target", rule === target);
      drawRule(row, rule, columns, edges);
    });
    status.textContent = page.length
      ? `${counted(start + 1)}\u2013${counted(start + page.length)} of ${counted(found.length)}`
      : "No rule matches";
    const unused = asText.checked ? 0 : concepts.length - columns.length;
    omitted.textContent = unused ? `Concepts that none of these rules uses are left out: ${counted(unused)}.` : "";
    previous.ariaDisabled = start === 0;
    next.ariaDisabled = start + page.length >= found.length;
    previous.hidden = next.hidden = found.length <= RULES_ON_A_PAGE;
    table.parentNode.scrollTop = 0;
  }

  search.oninput = order.onchange = () => {
    filter();
    table.parentNode.scrollLeft = 0;
  };
  asText.onchange = () => turnTo(start);
  previous.onclick = () => start > 0 && turnTo(start - RULES_ON_A_PAGE);
  next.onclick = () => start + RULES_ON_A_PAGE < found.length && turnTo(start + RULES_ON_A_PAGE);
  order.parentNode.hidden = mostUses < 0;
  viewer.hidden = false;
  filter();

  return (number) => {
    target = rules[number];
    search.value = target.task;
    search.oninput();
    const place = found.indexOf(target);
    turnTo(place - (place % RULES_ON_A_PAGE));
    const head = Object.assign(table.querySelector(".target th"), { tabIndex: -1 });
    section.scrollIntoView();
    head.focus();
  };
}

for (const section of document.querySelectorAll(".verdicts")) {
  listVerdicts(section);
  const reveal = listRules(document.getElementById(`rulebook-${section.dataset.book}`));
  section.addEventListener("click", (event) => {
    if (event.target.dataset.row === undefined) return;
    event.preventDefault();
    location.hash = event.target.hash; // So that Back returns to the counterexample.
    reveal(Number(event.target.dataset.row));
  });
}
