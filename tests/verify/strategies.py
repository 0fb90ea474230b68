"""Generated rulebooks and formulas."""

from hypothesis import strategies as st

from cmr_verify import Group, Rule, Rulebook, Task, atom, fires, selected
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
