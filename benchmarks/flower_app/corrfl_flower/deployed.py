"""Flower's standard deployment: the apps that a SuperLink and its SuperNodes run."""

from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp
from flwr.serverapp.strategy import FedAvg

from corrfl_flower import task

server = ServerApp()
client = ClientApp()


@server.main()
def main(grid, _context):
    strategy = FedAvg(fraction_evaluate=0, min_train_nodes=task.SITES, min_available_nodes=task.SITES)
    strategy.start(grid, ArrayRecord([task.start_weights()]), task.rounds(), evaluate_fn=task.pause)


@client.train()
def train(message, context):
    groups, server_round = task.load(context.node_config["site"]), message.content["config"]["server-round"]
    kept = context.state["adam"].to_numpy_ndarrays() if "adam" in context.state else []
    weights, squares, samples = task.train_site(
        groups, server_round, *message.content["arrays"].to_numpy_ndarrays(), *kept
    )
    context.state["adam"] = ArrayRecord([squares])
    reply = {"arrays": ArrayRecord([weights]), "metrics": MetricRecord({"num-examples": samples})}
    return Message(RecordDict(reply), reply_to=message)
