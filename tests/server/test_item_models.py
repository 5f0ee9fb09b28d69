import factorloom as fl


def test_the_routes_give_pythons_lists_and_name_a_bad_field(server, models):
    model = fl.load(models / "shop.safetensors")
    bodies = [
        {"user": "u7", "context": {"device": "phone"}, "k": 3, "explain": True},
        {"history": ["i7", "i19"], "features": {"club": "yoga"}, "exclude": ["i31"]},
        {"user": "nobody", "allow": ["i1", "i2"]},
    ]
    for body in bodies:
        assert server.post("shop/recommend", **body)["items"] == model.recommend(**body).to_dicts()
    queries = [{"user": "u1", "device": "phone"}, {"user": 5, "device": None}]
    assert (
        server.post("shop/recommend", queries=queries)["items"]
        == model.recommend_batch(queries).to_dicts()
    )
    assert server.post("shop/similar", item="i7")["items"] == model.similar_items("i7").to_dicts()
    cart = ["i7", "i19"]
    assert (
        server.post("shop/together", items=cart)["items"] == model.together(cart).to_dicts() != []
    )
    refused = {
        "hour": {"user": "u7", "hour": 3},
        "colour": {"user": "u7", "context": {"colour": "red"}},
        "no column for the user": {"queries": [{"device": "phone"}]},
    }
    for words, body in refused.items():
        assert words in server.post("shop/recommend", 422, **body)["detail"]
    server.post("shop/predict", 404, rows=[])
