"""The products of the demo's simulated shop."""

from typing import NamedTuple


class ProductGroup(NamedTuple):
    """Products that are bought together. The first is the most popular."""

    kind: str
    tag: str
    products: str  # Each is a name and a price. They are separated by commas.
    peak_month: float | None = None  # when sales are highest, for a seasonal group
    reorder_days: int | None = None  # how long the first two products last, if they are used up


GROUPS = (
    ProductGroup(
        "pantry", "coffee", "coffee beans 9, coffee filters 3, coffee grinder 35, cafetiere 22",
        reorder_days=21,
    ),
    ProductGroup(
        "pantry", "tea", "loose leaf tea 6, shortbread 4, teapot 24, teacups 18",
        reorder_days=28,
    ),
    ProductGroup(
        "pantry", "breakfast", "porridge oats 3, honey 6, dried berries 5, cereal bowls 14",
        reorder_days=14,
    ),
    ProductGroup(
        "cooking", "pasta", "olive oil 9, spaghetti 2, tomato sauce 3, cheese grater 11",
        reorder_days=35,
    ),
    ProductGroup("cooking", "baking", "cake tin 13, mixing bowl 12, whisk 7, cooling rack 9"),
    ProductGroup(
        "cooking", "barbecue", "barbecue 89, charcoal 8, barbecue tongs 10, skewers 5",
        peak_month=7,
    ),
    ProductGroup(
        "pets", "dog", "dog food 24, dog treats 4, dog lead 15, chew toy 7", reorder_days=21
    ),
    ProductGroup(
        "pets", "cat", "cat food 16, cat litter 9, scratching post 28, toy mouse 3",
        reorder_days=14,
    ),
    ProductGroup(
        "garden", "sowing", "tomato seeds 3, compost 7, seed trays 6, trowel 9", peak_month=4
    ),
    ProductGroup(
        "garden", "watering", "garden hose 27, sprinkler 16, watering can 12, plant food 6",
        peak_month=7,
    ),
    ProductGroup(
        "garden", "autumn", "leaf rake 17, garden gloves 8, tulip bulbs 6, bird feeder 13",
        peak_month=10,
    ),
    ProductGroup("hiking", "walking", "walking boots 85, wool socks 12, rucksack 49, compass 14"),
    ProductGroup(
        "hiking", "camping", "tent 120, sleeping bag 55, camping stove 32, head torch 18",
        peak_month=7.5,
    ),
    ProductGroup(
        "hiking", "winter", "woolly hat 15, thermal gloves 19, scarf 17, vacuum flask 21",
        peak_month=1,
    ),
    ProductGroup("cycling", "repairs", "inner tube 6, tyre levers 4, bike pump 23, chain oil 7"),
    ProductGroup(
        "cycling", "commuting", "bike lights 25, cycle helmet 42, bike lock 31, mudguards 20",
        peak_month=10.5,
    ),
    ProductGroup("yoga", "practice", "yoga mat 29, yoga blocks 14, yoga strap 8, leggings 34"),
    ProductGroup(
        "yoga", "fitness", "protein bars 12, sports drink 2, water bottle 13, dumbbells 38",
        reorder_days=21,
    ),
    ProductGroup("games", "tabletop", "board game 32, playing cards 4, dice set 6, chess set 26"),
    ProductGroup("games", "puzzles", "jigsaw puzzle 15, puzzle mat 18, crossword book 7"),
    ProductGroup("crafts", "knitting", "knitting wool 6, knitting needles 7, pattern book 14"),
    ProductGroup("crafts", "painting", "watercolours 19, paint brushes 11, sketchbook 9, easel 44"),
    ProductGroup(
        "home", "laundry", "laundry liquid 8, fabric softener 4, clothes pegs 3, laundry basket 16",
        reorder_days=35,
    ),
    ProductGroup(
        "home", "christmas", "fairy lights 14, baubles 9, wrapping paper 4, advent calendar 11",
        peak_month=12,
    ),
    ProductGroup(
        "travel", "beach", "sun cream 9, beach towel 18, sunglasses 27, flip-flops 11",
        peak_month=7.5,
    ),
    ProductGroup("travel", "luggage", "suitcase 95, luggage tags 6, neck pillow 15, adapter 10"),
)  # fmt: skip
