"""A record for tests of deliveries."""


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

    def send(self, link_id):
        return self.post("deliveries", link_id=link_id)

    def withdraw(self):
        self.post("withdrawal", reason="Wrong volume").raise_for_status()

    def deliveries(self):
        return self.client.get(f"/api/v1/records/{self.id}/deliveries").json()["deliveries"]

    def states(self):
        return [each["state"] for each in self.deliveries()]
