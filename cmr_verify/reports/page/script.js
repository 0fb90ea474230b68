// Paging, links and printing. A name reaches the page only as a text node or an attribute's value.

const RULES_ON_A_PAGE = 40;
const COLUMNS_BESIDE_TEXT = 24;
const VERDICTS_AT_A_TIME = 25;
const SIGNS = { positive: "+", negative: "\u2212", implied: "\u00b7" };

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
    const parts = node.querySelectorAll(":scope > :is(summary, p, pre), dd.fails");
    return { node, text: spaced([...parts].map((part) => part.textContent).join(" ")) };
  });
  let limit = VERDICTS_AT_A_TIME;

  function draw() {
    const found = searchTexts(search.value, results);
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

// Returns a function that brings a rule into view, with some columns first.
function listRules(section) {
  const { names, spellings, concepts, groups, rules } = JSON.parse(section.querySelector("script").text);
  const [viewer, search, status, table, omitted, paper] =
    [".viewer", "input", "output", "table", ".omitted", ".paper"].map((name) => section.querySelector(name));
  const [order, asText, previous, next] =
    ["order", "text", "previous", "next"].map((name) => section.querySelector(`[name=${name}]`));
  const termsOf = nameReader(names, [...new Set(rules.flatMap((rule) => rule.sources))]);
  const mostUses = rules.reduce((most, rule) => Math.max(most, rule.uses ?? -1), -1);
  let found = rules, searched = new Set(), start = 0, target = null;

  const bodyOf = (rule) =>
    [...rule.positive.map((c) => spellings[c]), ...rule.negative.map((c) => `!${spellings[c]}`)].join(" & ");

  function matches(rule, { sign, hits, id, kind, level, sources }) {
    if (sources?.some((name) => rule.sources.includes(name))) return true;
    if (id) return rule.id === id;
    if (kind) return level ? String(rule.priority) === level : rule[kind];
    if (!sign && hits.has(rule.task)) return true;
    const roles = { "+": ["positive"], "!": ["negative", "implied"] }[sign] ?? ["positive", "negative"];
    return roles.some((role) => rule[role].some((name) => hits.has(name)));
  }

  function filter() {
    const terms = termsOf(search.value);
    found = rules.filter((rule) => terms.every((term) => matches(rule, term)));
    found.sort((a, b) => order.value * (a.uses - b.uses));
    searched = new Set(terms.flatMap(({ hits }) => [...hits]));
    target = null;
  }

  // The names that these rules use, with those that were searched for or blamed first.
  function columnsOf(page) {
    const used = new Set(page.flatMap((rule) => Object.keys(SIGNS).flatMap((role) => rule[role])));
    const first = [...searched].filter((name) => target || used.has(name));
    return [...first, ...[...used].filter((name) => !searched.has(name)).sort((a, b) => a - b)];
  }

  function drawHead(columns, edges) {
    const row = table.createTHead().insertRow();
    add(row, "th", "Task and rule");
    if (mostUses >= 0) add(row, "th", "Uses", "uses");
    columns.forEach((name, i) => {
      const cell = add(row, "th", "", `role${edges[i]}${searched.has(name) ? " found" : ""}`);
      const title = name < concepts ? names[name] : `${names[name]} (task)`;
      add(cell, "span", title).title = title;
    });
    if (columns.length <= COLUMNS_BESIDE_TEXT) add(row, "th", "Fires when", "text");
    for (const cell of row.cells) cell.scope = "col";
  }

  function drawRule(row, rule, columns, edges) {
    const body = bodyOf(rule);
    const head = add(Object.assign(add(row, "th"), { scope: "row" }), "div", `${names[rule.task]} `);
    if (rule.veto) add(head, "em", "veto ");
    add(head, "span", `[${rule.id}]${body ? "" : rule.never ? " never fires" : " always fires"}`);
    if (rule.priority) add(head, "em", ` priority ${rule.priority}`);
    if (rule.sources.length) head.append(` for ${rule.sources.join(", ")}`);
    row.classList.toggle("veto", rule.veto);
    if (mostUses >= 0) {
      const cell = add(row, "td", rule.uses === null ? "" : counted(rule.uses), "uses");
      cell.style.setProperty("--share", `${(100 * rule.uses) / (mostUses || 1)}%`);
    }
    const roles = new Map(Object.keys(SIGNS).flatMap((role) => rule[role].map((c) => [c, role])));
    columns.forEach((name, i) => {
      const role = roles.get(name);
      const cell = add(row, "td", SIGNS[role], `role${edges[i]} ${role ?? ""}`);
      if (role) cell.title = `${role === "positive" ? "" : "!"}${spellings[name]}`;
    });
    if (columns.length <= COLUMNS_BESIDE_TEXT) add(row, "td", body || String(!rule.never), "text");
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
      if (rule === target) Object.assign(row, { ariaCurrent: "true" }).classList.add("target");
      drawRule(row, rule, columns, edges);
    });
    status.textContent = page.length
      ? `${counted(start + 1)}\u2013${counted(start + page.length)} of ${counted(found.length)}`
      : "No rule matches";
    const unused = asText.checked ? 0 : concepts - columns.filter((name) => name < concepts).length;
    omitted.textContent = unused ? `Concepts that none of these rules uses are left out: ${counted(unused)}.` : "";
    previous.ariaDisabled = start === 0;
    next.ariaDisabled = start + page.length >= found.length;
    previous.hidden = next.hidden = found.length <= RULES_ON_A_PAGE;
    table.parentNode.scrollTop = 0;
  }

  search.oninput = order.onchange = () => {
    filter();
    turnTo(0);
    table.parentNode.scrollLeft = 0;
  };
  asText.onchange = () => turnTo(start);
  previous.onclick = () => start > 0 && turnTo(start - RULES_ON_A_PAGE);
  next.onclick = () => start + RULES_ON_A_PAGE < found.length && turnTo(start + RULES_ON_A_PAGE);
  order.parentNode.hidden = mostUses < 0;
  viewer.hidden = false;
  search.oninput();

  addEventListener("beforeprint", () => {
    paper.replaceChildren();
    if (rules.some((rule) => rule.implied.length)) add(paper, "p", "Negations that a group implies are left out.");
    for (const rule of rules) {
      const line = add(paper, "p");
      add(line, "b", `${rule.veto ? "veto " : ""}[${rule.id}] ${spellings[rule.task]}`);
      line.append(` <- ${bodyOf(rule) || !rule.never}`);
      if (rule.priority) line.append(` (priority ${rule.priority})`);
      if (rule.uses !== null) line.append(` (uses: ${counted(rule.uses)})`);
      if (rule.sources.length) line.append(` # for ${rule.sources.join(", ")}`);
    }
  });

  return (number, blamed) => {
    if (!rules[number]) return;
    search.value = spellings[rules[number].task];
    filter();
    [target, searched] = [rules[number], new Set(blamed)];
    const place = found.indexOf(target);
    turnTo(place - (place % RULES_ON_A_PAGE));
    table.parentNode.scrollLeft = 0;
    viewer.scrollIntoView();
    Object.assign(table.querySelector(".target th"), { tabIndex: -1 }).focus();
  };
}

const reveals = new Map();
for (const section of document.querySelectorAll(".verdicts")) {
  const { book } = section.dataset;
  listVerdicts(section);
  reveals.set(book, listRules(document.getElementById(`rulebook-${book}`)));
}
const links = [...document.querySelectorAll('a[href^="#rule-"]')];

// The address names the rule, so that it can be reloaded or sent on. The link adds the columns to put first.
function revealRule() {
  const [, book, row] = location.hash.match(/^#rule-(\d+)-(\d+)$/) ?? [];
  const link = links[history.state?.to] ?? links.find((each) => each.hash === location.hash);
  reveals.get(book)?.(Number(row), JSON.parse(link?.dataset.columns ?? "[]"));
}

// Each link gets two entries in the history, so that Back returns to it and Forward to its rule.
links.forEach((link, number) => {
  link.onclick = (event) => {
    event.preventDefault();
    history.replaceState({ from: number }, "");
    history.pushState({ to: number }, "", link.hash);
    revealRule();
  };
});

// A verdict that a rule links to may be folded, or hidden by a search.
function revealVerdict() {
  const verdict = document.getElementById(location.hash.slice(1));
  if (verdict?.matches(".result")) Object.assign(verdict, { hidden: false, open: true }).scrollIntoView();
}

function followHistory() {
  const link = links[history.state?.from];
  if (!link) {
    revealRule();
    revealVerdict();
    return;
  }
  Object.assign(link.closest(".result"), { hidden: false, open: true });
  setTimeout(() => link.focus()); // After the browser has restored the scroll position.
}
addEventListener("popstate", followHistory);
addEventListener("load", () => setTimeout(followHistory));

// For browsers that cannot unfold a <details> by style alone.
let unfolded = [];
addEventListener("beforeprint", () => {
  unfolded = [...unfolded, ...document.querySelectorAll("details:not([open])")];
  for (const each of unfolded) each.open = true;
});
addEventListener("afterprint", () => {
  for (const each of unfolded.splice(0)) each.open = false;
});
