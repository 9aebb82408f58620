class train:
    def __init__(self, config):
        self.x, self.epoch = config["x"], 0

    def step(self):
        self.epoch += 1
        return {"score": self.x * self.epoch if self.x > 0.15 else float("nan")}

    def state_dict(self):
        return {"epoch": self.epoch}

    def load_state_dict(self, state):
        self.epoch = state["epoch"]
