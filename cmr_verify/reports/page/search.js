// What a search means. Names may be typed, or pasted as the page or a property file spells them.
"use strict";

const LONGEST_NAME = 12; // In words, unless it is in quotes.

const folded = (text) => text.normalize("NFC").toLowerCase();
const unescaped = (text) => text.replace(/\\(.)/gu, "$1");

// Words between single spaces, so that `Black Tern` is in `144.Black_Tern` and not in `black pattern`.
const spaced = (text) => ` ${folded(text).replace(/[\s_.,:;()"\\]+/gu, " ").trim()} `;

// The ways in which a phrase can be part of a text, the closest first.
const PARTS = [(phrase) => phrase, (phrase) => phrase.trimEnd(), (phrase) => phrase.trim()];

// The items whose text has the whole query or, if there are none, each of its words.
function searchTexts(query, items) {
  if (!query.trim()) return items;
  const having = (phrase, among) => {
    const part = PARTS.map((cut) => cut(spaced(phrase))).find((each) => items.some(({ text }) => text.includes(each)));
    return among.filter(({ text }) => part !== undefined && text.includes(part));
  };
  const whole = having(query, items);
  return whole.length ? whole : query.trim().split(/\s+/).reduce((left, word) => having(word, left), items);
}

// Returns a function from a query to its terms: a sign and the places of some names, an id, a kind of guard,
// or some of the `sources`: the requirements that guards were made for.
function nameReader(names, sources) {
  const [lower, loose] = [names.map(folded), names.map(spaced)];
  const where = (texts, test) => texts.flatMap((text, place) => (test(text) ? [place] : []));
  const first = (...tries) => tries.reduce((found, attempt) => (found.length ? found : attempt()), []);
  const exact = (text) => first(
    () => where(names, (name) => name === text.normalize("NFC")),
    () => where(lower, (name) => name === folded(text)),
  );
  // A whole name matches only itself, so that sum_1 does not find sum_10.
  const near = (text) => first(
    () => exact(text),
    () => where(loose, (name) => name === spaced(text)),
    ...PARTS.map((cut) => () => where(loose, (name) => name.includes(cut(spaced(text))))),
  );

  // The term that these words begin with. It takes as many of them as stand together in a name.
  function term(words, afterArrow) {
    const quoted = words[0].match(/^([+!]?)"((?:[^"\\]|\\.)*)"?$/u);
    const plain = words.findIndex((word, i) => i > 0 && /^([+!"]|&$|<-$|\[\d+\]$)/.test(word));
    const kind = folded(words[0]).match(/^\(?(veto|priority)$/)?.[1];
    const level = kind === "priority" && words[1]?.match(/^-?\d+(?=\)?$)/)?.[0];
    if (kind && !lower.some((name) => name === kind || name.startsWith(`${kind} `))) {
      return { taken: level ? 2 : 1, hits: [], kind, level };
    }
    const constant = /^(true|false)$/.test(words[0]) && !lower.some((name) => name.split(" ")[0] === words[0]);
    if (constant && afterArrow) return { taken: 1, hits: [], idle: true };
    for (let taken = words.length; taken > 0; taken--) {
      const phrase = words.slice(0, taken).join(" ");
      const [, sign, rest] = phrase.match(/^([+!]?)(.*)$/su);
      const loosely = !quoted && (plain < 0 || taken <= plain) && !/^(&|<-|\[\d+\])$/.test(words[0]);
      for (const [mark, hits] of [["", exact(phrase)], [sign, (loosely ? near : exact)(rest)]]) {
        if (hits.length) return { taken, sign: mark, hits };
      }
    }
    if (quoted) return { taken: 1, sign: quoted[1], hits: near(unescaped(quoted[2])) };
    return { taken: 1, hits: [], id: words[0].match(/^\[(\d+)\]$/)?.[1], idle: /^(&|<-)$/.test(words[0]) };
  }

  // A requirement's whole name comes first, alone or as a row has it: `for P3`. A part of one comes last.
  function termOrSource(words, afterArrow) {
    const lead = words.slice(0, -1).join(" ").match(/^(# )?for( |$)/i)?.[0].trim().split(" ").length ?? 0;
    for (let taken = words.length; taken > 0 && !/^[+!]/.test(words[0]); taken--) {
      for (const start of [0, lead].filter((each) => each < taken)) {
        const phrase = words.slice(start, taken).join(" ");
        const named = sources.filter((name) => spaced(name) === spaced(phrase));
        if (!named.length) continue;
        const plain = term(words, afterArrow);
        if (plain.taken > taken) return plain;
        return { taken, hits: start ? [] : exact(phrase), sources: named };
      }
    }
    const plain = term(words, afterArrow);
    if (plain.hits.length || plain.id || plain.kind || plain.idle) return plain;
    return { taken: lead + 1, hits: [], sources: sources.filter((name) => spaced(name).includes(spaced(words[lead]).trim())) };
  }

  return (query) => {
    const words = query.match(/[+!]?"(?:[^"\\]|\\.)*"?|\S+/gu) ?? [];
    const terms = [];
    let last;
    while (words.length) {
      const next = termOrSource(words.slice(0, LONGEST_NAME), last === "<-");
      last = words.splice(0, next.taken).pop();
      if (!next.idle) terms.push({ ...next, hits: new Set(next.hits) });
    }
    return terms;
  };
}
