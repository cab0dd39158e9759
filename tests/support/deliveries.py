"""A destination of deliveries that the test plays, and a record to send there."""

from app.clinic.links import kinds
from app.clinic.links.deliveries.destination import Destination
from app.clinic.links.link import Kind, LinkSettings
from tests.support.links import set_up

CHART = Kind("chart", "Chart", "", "The chart", LinkSettings, lambda _: "", address=())
PATIENT = {"patient_id": "ZQ-90417", "patient_name": "Phantom Pelvis"}


class Chart:
    """Keeps what it is sent. `troubles` are raised, or called, during the next sends."""

    def __init__(self):
        self.sent, self.recalled, self.troubles, self.automatic = [], [], [], False

    def send(self, _clinic, _link, parcel):
        self.sent.append(parcel)
        trouble = self.troubles.pop(0) if self.troubles else lambda: None
        if isinstance(trouble, Exception):
            raise trouble
        trouble()
        return f"document-{parcel.delivery.sha256}"

    def recall(self, _clinic, _link, parcel):
        self.recalled.append(parcel.delivery.sha256)


class Order:
    """A seed order, and what its users do with it."""

    def __init__(self, client, **patient):
        self.client = client
        self.id = client.post("/api/v1/seeds/orders", json={"volume_cc": 40, **patient}).json()["id"]

    def post(self, path, **body):
        return self.client.post(f"/api/v1/records/{self.id}/{path}", json=body)

    def decide(self, choice="no_order"):
        self.post("decision", choice=choice, reason="As agreed").raise_for_status()
        return self

    def send(self, link_id="chart"):
        return self.post("deliveries", link_id=link_id)

    def withdraw(self):
        self.post("withdrawal", reason="Wrong volume").raise_for_status()

    def deliveries(self):
        return self.client.get(f"/api/v1/records/{self.id}/deliveries").json()["deliveries"]

    def states(self):
        return [each["state"] for each in self.deliveries()]


def linked_chart(clinic, monkeypatch):
    chart = Chart()
    destination = Destination(CHART, lambda *_: True, lambda _: chart.automatic, chart.send, chart.recall)
    monkeypatch.setattr(kinds, "DESTINATIONS", [destination])
    set_up(clinic, CHART)
    return chart
