import pytest
from sklearn.tree import DecisionTreeClassifier

from cmr_model import Reasoner, load
from cmr_verify import InputError, Theory, entails
from tests.model.toys import (
    FRUIT,
    QUICK,
    TRUE_RULES,
    fruit,
    obeys_its_theory,
    photos,
    rule_id,
    rules_of,
    seeing,
    trained,
)

TEST = fruit(seed=1)
RED, GREEN, YELLOW, ROUND, SOFT, SHINY = TEST.concepts.bool().numpy().T
APPLE, BANANA = TEST.tasks.bool().numpy().T


@pytest.fixture
def model():
    return trained()


def test_a_concept_that_is_set_takes_its_group_along(model):
    predictions = model.predict(TEST, {"yellow": True})
    assert (predictions.concepts[:, :3] == [False, False, True]).all()
    assert (predictions.tasks[:, 1] == ~ROUND).all() and not predictions.tasks[:, 0].any()
    assert obeys_its_theory(model, TEST, {"red": False})


def test_true_concepts_mend_a_poor_encoder():
    model, test = seeing(epochs=1, learning_rate=1e-5).fit(photos()), photos(seed=1)
    assert model.evaluate(test).accuracy < 0.9
    assert model.evaluate(test, set_concepts=test.concepts).accuracy == 1


def test_an_added_rule_decides_at_once_where_it_fires_and_nowhere_else():
    model = trained(epochs=40, learning_rate=0.05)
    added = model.add_rule("apple <- shiny & !soft")
    predictions = model.predict(TEST)
    assert (predictions.tasks[:, 0] == (APPLE | SHINY & ~SOFT)).all()
    assert ((predictions.selected[:, 0] == added) == (SHINY & ~SOFT)).all()
    assert obeys_its_theory(model, TEST)


def test_seeding_learns_only_what_expert_rules_leave():
    model = Reasoner(FRUIT, **QUICK)
    assert model.add_rule("apple <- red & round") == 1
    assert rules_of(model.fit(fruit())) == TRUE_RULES
    assert len(model.rulebook.task("apple").rules) == 2


def test_the_selector_learns_where_an_expert_is_wrong_and_the_rule_stays():
    model = Reasoner(FRUIT, rules=0, epochs=40, learning_rate=0.03)
    model.add_rule("apple <- round")
    model.add_rule("banana <- red & soft")
    model.fit(fruit())
    assert rules_of(model) == {"apple": {("round",)}, "banana": {("red", "soft")}}
    assert (model.predict(TEST).tasks[:, 0] == APPLE).all()


@pytest.mark.parametrize("frozen", [False, True])
def test_a_merged_rule_sharpens_once_the_missing_rule_is_added_unless_frozen(frozen):
    model = trained(rules=1, label_noise=0, prototypes=True)
    assert rules_of(model)["apple"] == {("round", "!yellow")}
    model.freeze("apple", 1, frozen=frozen)
    model.add_rule("apple <- green & round & !soft & !red & !yellow")
    model.fit(fruit(), epochs=50, learning_rate=0.03)
    expected = ("round", "!yellow") if frozen else ("red", "round", "!green", "!yellow")
    assert rule_id(model, "apple", *expected) == 1


def test_a_removed_rule_is_gone_for_good_and_so_is_its_id(model):
    removed = rule_id(model, "apple", "red", "round")
    model.remove("apple", removed)
    assert (model.predict(TEST).tasks[:, 0] == (APPLE & GREEN)).all()
    assert entails(Theory(model.rulebook), "apple -> green")
    assert model.add_rule("apple <- red") > removed


def test_a_task_without_rules_says_no(model):
    model.remove("banana", 1)
    assert [rule.never for rule in model.rulebook.task("banana").rules] == [True]
    assert not model.predict(TEST).tasks[:, 1].any()


def test_a_forbidden_literal_leaves_one_rule_and_the_selector_follows(model):
    rule = rule_id(model, "apple", "red", "round")
    model.freeze("apple", rule)
    model.forbid("round", "positive", task="apple", rule=rule)
    assert rules_of(model)["apple"] == {("red",), ("green", "round", "!soft")}
    assert (model.predict(TEST).tasks[:, 0] == (APPLE | RED)).all()


@pytest.mark.parametrize("start", ["cover", "random"])
def test_a_forbidden_group_stays_out_through_training(start):
    model = Reasoner(FRUIT, start=start, **QUICK)
    model.forbid("colour")
    used = {c for task in model.fit(fruit()).rulebook.tasks for c in task.concepts}
    assert used and used.isdisjoint({"red", "green", "yellow"})
    with pytest.raises(InputError, match='"red" may not be positive'):
        model.add_rule("apple <- red")


def test_a_trees_rules_decide_as_the_tree_does():
    data = fruit()
    tree = DecisionTreeClassifier(max_depth=3, random_state=0).fit(data.concepts, data.tasks[:, 0])
    model = Reasoner(FRUIT, rules=0, epochs=1)
    ids = model.add_tree(tree, "apple")
    assert ids and tree.predict(TEST.concepts).any()
    assert (model.fit(data).predict(TEST).rules_only[:, 0] == tree.predict(TEST.concepts)).all()


def test_edits_survive_saving(model, tmp_path):
    model.add_rule("banana <- soft & shiny")
    model.forbid("round", "negative")
    model.save(tmp_path)
    loaded = load(tmp_path)
    assert loaded.rulebook == model.rulebook
    assert list(loaded.predict(TEST).decisions()) == list(model.predict(TEST).decisions())
    with pytest.raises(InputError, match="may not be negative"):
        loaded.add_rule("apple <- !round")


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda m: m.add_rule("aple <- red"), 'did you mean "apple"'),
        (lambda m: m.add_rule("apple <- rond"), 'did you mean "round"'),
        (lambda m: m.add_rule("apple <- red | green"), "conjunction"),
        (lambda m: m.remove("apple", 9), "its rules: 1, 2"),
        (lambda m: m.forbid("red", "bad"), "is no role"),
        (
            lambda m: m.forbid("red", ["positive", "negative", "irrelevant"]),
            "no role would be left",
        ),
        (lambda m: m.forbid("red", rule=1), "needs its task"),
        (lambda m: m.add_tree(DecisionTreeClassifier(), "apple"), "expected a fitted"),
        (lambda m: m.predict(TEST, {"red": True, "green": True}), "break the exactly_one group"),
        (lambda m: m.predict(TEST, {"red": "no"}), "True or False"),
        (lambda m: m.predict(TEST, TEST.concepts * 2), "is 2"),
    ],
)
def test_a_refused_edit_changes_nothing(model, edit, message):
    before = model.rulebook
    with pytest.raises(InputError, match=message):
        edit(model)
    assert model.rulebook == before
