"""Generated rulebooks and formulas."""

from dataclasses import replace

from hypothesis import strategies as st

from cmr_verify import ClassSet, Group, Rule, Rulebook, Task, atom, fires, selected
from cmr_verify.logic.formula import FALSE, TRUE, node
from cmr_verify.rulebook.model import normal

odd_names = st.one_of(
    st.text(st.characters(exclude_categories=["Cc", "Cs", "Zl", "Zp"]), min_size=1, max_size=5),
    st.text('a*{}"\\# %[?1', min_size=1, max_size=4),
    st.sampled_from(["false", "AND", "cover", "tasks", "version", "0", "5_o", "age>=25", "नाम"]),
).map(normal)


@st.composite
def rulebooks(draw, names=None, most_concepts=5, most_tasks=3):
    count, tasks = draw(st.integers(1, most_concepts)), draw(st.integers(1, most_tasks))
    if names is None:
        listed = [f"c{i}" for i in range(count)] + [f"y{i}" for i in range(tasks)]
    else:
        listed = draw(st.lists(names, min_size=count + tasks, max_size=count + tasks, unique=True))
    concepts = listed[:count]
    groups, free = [], list(draw(st.permutations(concepts)))
    while free and draw(st.booleans()):
        size = draw(st.integers(1, len(free)))
        kind = draw(st.sampled_from(["exactly_one", "at_most_one", "ordered"]))
        groups.append(Group(f"g{len(groups)}", kind, free[:size]))
        free = free[size:]
    ids = st.lists(st.integers(1, 9), min_size=1, max_size=3, unique=True)
    return Rulebook(
        concepts,
        [Task(name, [draw(rules(concepts, i)) for i in draw(ids)]) for name in listed[count:]],
        groups,
    )


@st.composite
def guarded_rulebooks(draw, names=None, most_concepts=4, most_tasks=3):
    """Rulebooks with priorities, vetoes, class sets and `missing`; guards may name tasks."""
    book = draw(rulebooks(names, most_concepts, most_tasks))
    groups = [
        replace(g, concepts=g.concepts[1:], missing=g.concepts[0])
        if g.kind == "ordered" and g.concepts[1:] and draw(st.booleans())
        else g
        for g in book.groups
    ]
    waiting, earlier, tasks, classes = list(draw(st.permutations(book.tasks))), [], {}, []
    while waiting:
        size = draw(st.integers(1, len(waiting))) if draw(st.booleans()) else 1
        unit, waiting = waiting[:size], waiting[size:]
        if size > 1:
            classes.append(ClassSet(f"k{len(classes)}", [task.name for task in unit]))
        for task in unit:
            tasks[task.name] = draw(_guarded(task, [*book.concepts, *earlier], size > 1))
        earlier += [task.name for task in unit]
    listed = [tasks[task.name] for task in book.tasks]
    return replace(book, tasks=listed, groups=groups, classes=classes)


@st.composite
def _guarded(draw, task, names, is_class):
    def body():
        chosen = draw(st.lists(st.sampled_from(names[::-1]), max_size=2, min_size=1, unique=True))
        positive = [name for name in chosen if draw(st.booleans())]
        return {"positive": positive, "negative": [n for n in chosen if n not in positive]}

    listed = []
    for rule in task.rules:
        priority = draw(st.sampled_from([0, -1] if rule.never else [0, 1, 0, 2, -is_class]))
        named = body() if priority > 0 and draw(st.booleans()) else {}
        listed.append(replace(rule, priority=priority, **named))
    vetoes = [Rule(i, **body()) for i in range(1, draw(st.sampled_from([1, 2, 1, 3])))]
    if not is_class and all(rule.priority for rule in listed):
        listed.append(Rule(10, never=True))
    if (vetoes or is_class) and not any(rule.never for rule in listed):
        listed.append(Rule(10, never=True, priority=draw(st.sampled_from([-1, 0]))))
    return Task(task.name, listed, vetoes)


@st.composite
def rules(draw, concepts, rule_id):
    if draw(st.integers(0, 9)) == 9:
        return Rule(rule_id, never=True)
    roles = {concept: draw(st.sampled_from("IIPN")) for concept in concepts}
    return Rule(rule_id, *([c for c in concepts if roles[c] == role] for role in "PN"))


@st.composite
def formulas(draw, rulebook, depth=3):
    ops = ["name"] * 3 + ["rule"]
    if depth:
        ops += ["not", "and", "or", "xor", "implies", "implies", "iff", "count", "constant"]
    op = draw(st.sampled_from(ops))
    if op == "name":
        return atom(draw(st.sampled_from(list(rulebook.position))))
    if op == "constant":
        return draw(st.sampled_from([TRUE, FALSE]))
    if op == "rule":
        task = draw(st.sampled_from(rulebook.tasks))
        kind = draw(st.sampled_from([selected, fires]))
        return kind(task.name, draw(st.sampled_from(task.rules)).id)
    least, most = {"not": (1, 1), "implies": (2, 2), "iff": (2, 2), "xor": (2, 4)}.get(op, (1, 4))
    args = tuple(draw(st.lists(formulas(rulebook, depth - 1), min_size=least, max_size=most)))
    if op == "count":
        op = draw(st.sampled_from(["at_most", "at_least", "exactly"]))
        return node(op, args, draw(st.integers(-1, len(args) + 1)))
    return node(op, args)
