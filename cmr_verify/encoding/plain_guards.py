"""Version 2 of the plain clause encoding: version 1, with guards and a number's `missing`.

Like version 1 it is frozen, and shares no code with the engines. Of a rulebook that needs no key of
format 2, the two give the same clauses.
"""

from cmr_verify.encoding.plain import PlainCnf
from cmr_verify.rulebook.model import Group, Rule, Rulebook, Task

VERSION = 2


class GuardedCnf(PlainCnf):
    """A task brings its class set and the tasks that their guards name."""

    def __init__(self, rulebook: Rulebook) -> None:
        super().__init__(rulebook)
        # What one choice decides, for each task that has guards.
        self._together: dict[str, tuple[str, ...]] = {
            task.name: (task.name,)
            for task in rulebook.tasks
            if task.vetoes or any(rule.priority for rule in task.rules)
        }
        self._together |= {name: each.tasks for each in rulebook.classes for name in each.tasks}
        self._waiting: list[tuple[str, ...]] = []

    def declare(self, name: str) -> int:
        variable = self._named(name)
        while self._waiting:
            self._choice([self.rulebook.task_by_name[each] for each in self._waiting.pop()])
        return variable

    def _named(self, name: str) -> int:
        """A guarded task gets its variable now and its clauses later, so chains need no stack."""
        if name in self._together and (name,) not in self.atoms:
            self.atoms |= {(each,): self._variable() for each in self._together[name]}
            self._waiting.append(self._together[name])
        return super().declare(name)

    def _task(self, task: Task) -> None:
        # Version 1 declares a rule's concepts, which must not start on what is waiting.
        waiting, self._waiting = self._waiting, []
        super()._task(task)
        self._waiting = waiting

    def _group(self, group: Group) -> None:
        super()._group(group)
        if group.missing is not None:
            absent = self.atoms[group.missing,] = self._variable()
            self.clauses += [[-absent, -self.atoms[concept,]] for concept in group.concepts]

    def _choice(self, tasks: list[Task]) -> None:
        """The theory of a class set, or of a guarded task on its own."""
        is_class = len(tasks) > 1
        ranked: dict[int, list[tuple[int, int]]] = {}  # By priority: selected, and enabled.
        others: list[tuple[Rule, int]] = []
        for task in tasks:
            self._selection(task)
            vetoed = self._or([self._body(veto) for veto in task.vetoes])
            for rule in task.rules:
                pick = self.atoms["selected", task.name, rule.id]
                if rule.never or not (is_class or rule.priority > 0):
                    others.append((rule, pick))
                    continue
                enabled = self._and([self.atoms["fires", task.name, rule.id], -vetoed])
                ranked.setdefault(rule.priority, []).append((pick, enabled))
        # A ranked rule is selected only if it is enabled, and none of a higher priority is.
        some = self._or([])
        for priority in sorted(ranked, reverse=True):
            for pick, enabled in ranked[priority]:
                self.clauses += [[-pick, enabled], [-pick, -some]]
            some = self._or([some, *(enabled for _, enabled in ranked[priority])])
        # If any is enabled, one is selected, and in a class set only one.
        picks = [pick for level in ranked.values() for pick, _ in level]
        self.clauses.append([-some, *picks])
        if is_class:
            self.clauses.append([-self._at_least(2, picks)])
            return
        # A veto leaves only the `never` rules, and one of priority -1 needs a veto.
        for rule, pick in others:
            if not rule.never:
                self.clauses.append([-pick, -vetoed])
            elif rule.priority < 0:
                self.clauses.append([-pick, vetoed])

    def _selection(self, task: Task) -> None:
        """Exactly one rule is selected, and the task is that rule's value."""
        picks, cases = [], []
        for rule in task.rules:
            firing = self.atoms["fires", task.name, rule.id] = self._body(rule)
            pick = self.atoms["selected", task.name, rule.id] = self._variable()
            picks.append(pick)
            cases.append(self._and([pick, firing]))
        output = self.atoms[task.name,]
        self.clauses += [picks, [-self._at_least(2, picks)], [-output, *cases]]
        self.clauses += [[output, -case] for case in cases]

    def _body(self, rule: Rule) -> int:
        if rule.never:
            return self._or([])
        literals = [self._named(name) for name in rule.positive]
        return self._and(literals + [-self._named(name) for name in rule.negative])
