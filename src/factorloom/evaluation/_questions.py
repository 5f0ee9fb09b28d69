"""The questions that recommenders are tested on. Each has its own queries and its own figures."""

from dataclasses import dataclass, replace

from factorloom.evaluation._scores import MRR, NDCG, RECALL, Figures


@dataclass(frozen=True)
class Question:
    """One use of a recommender, such as listing what a customer will order next.

    Attributes:
        key: The JSON key of its figures. If empty, they are at the top level of the model's.
        title: Its heading in tables and reports.
        description: A sentence that says what is measured.
        main_metric: The metric by which models are tuned, ordered and compared.
        metrics: The metrics that tables and charts show.
    """

    key: str
    title: str
    description: str
    main_metric: str
    metrics: tuple[str, ...]

    def part_of(self, figures: Figures) -> Figures:
        """Pick this question's figures from those of a model."""
        return figures[self.key] if self.key else figures

    def nest(self, part: Figures) -> Figures:
        """Put this question's figures where `part_of` finds them."""
        return {self.key: part} if self.key else part


_NEXT_METRICS = ("acc@1", "acc@5", "acc@10", MRR)
_ITEM_METRICS = (NDCG, RECALL, "precision@10", "coverage@10")

NEW_PLACES = Question(
    key="",
    title="models",
    description="How often each model lists a place that the user then visits for the first time.",
    main_metric=RECALL,
    metrics=(RECALL, "precision@10", NDCG, "coverage@10"),
)
NEXT_PLACE = Question(
    key="any",
    title="all visits",
    description="How often each model lists the place of the next check-in, returns included.",
    main_metric=MRR,
    metrics=_NEXT_METRICS,
)
NEXT_NEW_PLACE = Question(
    key="new",
    title="new places",
    description="The same for first visits alone, with the user's own places left out of the list.",
    main_metric=MRR,
    metrics=_NEXT_METRICS,
)

DISCOVER = Question(
    key="discover",
    title="new items",
    description="The items that known users go on to like for the first time. "
    "Their own items are left out of the list.",
    main_metric=NDCG,
    metrics=_ITEM_METRICS,
)
ALL_ITEMS = Question(
    key="all_items",
    title="all items",
    description="All the items that known users go on to like, repeats included.",
    main_metric=NDCG,
    metrics=_ITEM_METRICS,
)
NEXT_ORDER = Question(
    key="next_order",
    title="next order",
    description="The first held-out basket of each known user, repeats included.",
    main_metric=NDCG,
    metrics=_ITEM_METRICS,
)
STRANGERS = Question(
    key="strangers",
    title="strangers",
    description="All the items of users who are not in the training data.",
    main_metric=NDCG,
    metrics=_ITEM_METRICS,
)
NEXT_ITEM = Question(
    key="any",
    title="next item",
    description="How high each model lists an item of the user's next basket, repeats included.",
    main_metric=MRR,
    metrics=(*_NEXT_METRICS, NDCG),
)
NEXT_NEW_ITEM = Question(
    key="new",
    title="next new item",
    description="The same for items that are new to the user, whose own are left out of the list.",
    main_metric=MRR,
    metrics=(*_NEXT_METRICS, NDCG),
)

PLACE_REPLAY_QUESTIONS = (NEXT_PLACE, NEXT_NEW_PLACE)
ITEM_QUESTIONS = (DISCOVER, NEXT_ORDER, STRANGERS)
ITEM_REPLAY_QUESTIONS = (NEXT_ITEM, NEXT_NEW_ITEM)


def compared_questions(figures: Figures) -> tuple[Question, ...]:
    """The questions that a comparison's figures answer."""
    is_replay = figures["split"] == "next"
    if figures["kind"] == "items":
        return ITEM_REPLAY_QUESTIONS if is_replay else ITEM_QUESTIONS
    return PLACE_REPLAY_QUESTIONS if is_replay else (NEW_PLACES,)


def evaluated_item_questions(figures: Figures) -> tuple[Question, ...]:
    """The questions that one item model's figures answer. The first is at their top level."""
    if NEXT_ITEM.key in figures:
        return ITEM_REPLAY_QUESTIONS
    first = ALL_ITEMS if figures["include_seen"] else DISCOVER
    return replace(first, key=""), NEXT_ORDER, STRANGERS
