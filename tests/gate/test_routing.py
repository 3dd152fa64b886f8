import pytest
from hypothesis import given
from hypothesis import strategies as st

from guardian.gate.config import AdmitRule, RouteRule
from guardian.gate.errors import BadRequest
from guardian.gate.routing import RouteTable
from guardian.gate.scripts import requested_writes

ROUTES = RouteTable(
    [
        RouteRule(match="POST /pay/*", topics="payments", priority="critical"),
        RouteRule(match="POST /orders/preview", topics=[]),
        RouteRule(match="POST /orders/{id}", topics="orders", records=3),
        RouteRule(match="POST /{shop}/clicks", topics="clicks", priority="low"),
        RouteRule(match="get /café", topics="visits"),
    ]
)
ORDER = {"orders": 3}, "normal"


@pytest.mark.parametrize(
    "uri",
    [
        "/orders/1",
        "/orders/1/",
        "/orders/1?next=/../pay/1&priority=critical",
        "/%6Frders/1",
        "/%256Frders/1",
        "/orders%2f1",
        "/orders/a%2Fb",
        "/%6Frders/a%2Fb",
        "//orders///1//",
        "//pay.example/orders/1",
        "/ORDERS/1",
        "/orders;a=b/1",
        "/orders%3Ba=b/1",
        "/;a/orders/1",
        "/orders/1;a/b",
        "/orders/1%3Fa/b",
        "/orders/1%23a/b",
        "/orders/https%3A%2F%2Fshop.example%2Fa%2520b%3Fc%3Dd%23e",
        "/orders\\1",
        "/orders%5C1",
        "/orders/%ff",
        "/orders/%",
        "/orders/PREVIEW",
        "/orders/%70review",
        "/orders/preview;a",
    ],
)
def test_no_spelling_dodges_a_route(uri):
    assert ROUTES.find("POST", uri) == ROUTES.find("post", uri) == ORDER


@pytest.mark.parametrize("uri", ["/PAY/clicks", "/%70ay/clicks", "/pay%2Fx/clicks", "/pay;a/clicks"])
def test_a_path_that_fits_two_routes_pays_for_both_at_the_lower_priority(uri):
    assert ROUTES.find("POST", uri) == ({"payments": 1, "clicks": 1}, "low")


def test_the_first_route_that_matches_applies():
    assert ROUTES.find("POST", "/pay/clicks") == ({"payments": 1}, "critical")
    assert ROUTES.find("POST", "/orders/preview") is None
    assert ROUTES.find("GET", "/orders/1") is None
    assert ROUTES.find("POST", "/other?/orders/1") is None


def test_head_counts_as_get():
    assert ROUTES.find("HEAD", "/caf%C3%A9") == ROUTES.find("GET", "/café") == ({"visits": 1}, "normal")


@pytest.mark.parametrize(
    "uri",
    [
        "/pay/../orders/1",
        "/pay/%2e%2E/orders/1",
        "/pay/..%2Forders/1",
        "/pay/%252e%252e/orders/1",
        "/pay/..;/orders/1",
        "/pay/..\\orders/1",
        "/./orders/1",
        "/orders/1/.",
        "/orders/1%00/x",
        "/orders/1#/x",
        "//a;b/%41%2F%3Bc/\\//d",
        "http://shop/orders/1",
        "",
        pytest.param("/orders/" + "1" * 9000, id="long"),
    ],
)
def test_a_path_that_cannot_be_read_safely_is_refused(uri):
    with pytest.raises(BadRequest):
        ROUTES.find("POST", uri)


@given(st.text(), st.text("/\\%;.?#25eEfF0a\n\xe9").map("/".__add__))
def test_any_question_gets_an_answer(method, uri):
    for each in method, "POST":
        try:
            writes = ROUTES.find(each, uri)
        except BadRequest:
            continue
        assert writes is None


RULES = [AdmitRule(topic="orders", max_count=500), AdmitRule(topic="reports-*", priority="low")]


def test_a_script_gets_its_topics_priority_or_a_lower_one():
    assert requested_writes("topic=orders&count=500", RULES) == ({"orders": 500}, "normal")
    assert requested_writes("topic=orders&priority=low", RULES) == ({"orders": 1}, "low")
    assert requested_writes("topic=reports-eu", RULES) == ({"reports-eu": 1}, "low")


@pytest.mark.parametrize(
    ("query", "status", "named"),
    [
        ("topic=orders&priority=critical", 403, "normal or low"),
        ("topic=reports-eu&priority=normal", 403, "must be low"),
        ("topic=ordrs", 403, "not under `admit`"),
        ("topic=orders&priority=high", 400, "normal or low"),
        ("topic=orders&priority=low&priority=critical", 400, "once each"),
        ("topic=orders&cuont=100", 400, "topic, count and priority"),
        ("count=1", 400, "topic must"),
        ("topic=reports-%0A", 400, "topic must"),
        *(
            (f"topic=orders&count={n}", 400, "1 to 500")
            for n in ("", 0, -5, 501, 1.5, "1e2", "%D9%A3", 10**30)
        ),
        pytest.param("topic=orders" + "&" * 2000, 400, "longer than", id="long"),
    ],
)
def test_a_scripts_mistake_is_named(query, status, named):
    with pytest.raises(BadRequest) as refusal:
        requested_writes(query, RULES)
    assert refusal.value.status == status
    assert named in refusal.value.message
