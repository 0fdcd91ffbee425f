"""Flower at its leanest, which is deprecated: one process for the server and one for a site, on gRPC streams.

python -m corrfl_flower.direct ADDRESS [SITE]
"""

import sys

from flwr.client import NumPyClient, start_client
from flwr.common import ndarrays_to_parameters
from flwr.server import ServerConfig, start_server
from flwr.server.strategy import FedAvg

from corrfl_flower import task


class Site(NumPyClient):
    def __init__(self, site):
        self.groups, self.squares = task.load(site), None

    def fit(self, parameters, config):
        weights, self.squares, samples = task.train_site(
            self.groups, config["round"], *parameters, self.squares
        )
        return [weights], samples, {}


def main(address, site=None):
    certificate, key = ((task.folder() / f"flower.{kind}").read_bytes() for kind in ("crt", "key"))
    if site:
        start_client(server_address=address, client=Site(site).to_client(), root_certificates=certificate)
        return
    strategy = FedAvg(
        fraction_evaluate=0,
        min_fit_clients=task.SITES,
        min_available_clients=task.SITES,
        initial_parameters=ndarrays_to_parameters([task.start_weights()]),
        on_fit_config_fn=lambda server_round: {"round": server_round},
        evaluate_fn=task.pause,
    )
    start_server(
        server_address=address,
        config=ServerConfig(task.rounds()),
        strategy=strategy,
        certificates=(certificate, certificate, key),
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
