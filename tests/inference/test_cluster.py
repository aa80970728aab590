"""Predict on a two-node Ray cluster on loopback."""

import os
import socket
from dataclasses import replace
from unittest.mock import Mock

import psutil
import pytest

import wildfo
from tests.faults.steps import human_labels, label_by_hand
from wildfo import WildfoError, progress, store


@pytest.fixture
def cluster(monkeypatch, tmp_path):
    # Without this file, Ray's head probes the cloud metadata addresses, even with its statistics off.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    monkeypatch.setenv("HOME", str(tmp_path))
    from ray.cluster_utils import Cluster

    node = {"num_cpus": 1, "object_store_memory": 100_000_000, "node_ip_address": "127.0.0.1"}
    cluster = Cluster(initialize_head=True, head_node_args={**node, "include_dashboard": False})
    cluster.add_node(**node)
    yield cluster
    cluster.shutdown()


def test_a_cluster_gives_the_local_result_even_when_a_worker_dies(dataset_name, survey, cluster):
    dataset = store.open_dataset(dataset_name, create=True)
    store.insert(dataset, [replace(record) for record in survey.records])
    label_by_hand(dataset)
    by_hand, killed = human_labels(dataset), []

    def kill_a_worker(stage, done, total):
        if stage == "Predicting" and done and not killed:
            children = psutil.Process(os.getpid()).children(recursive=True)
            killed.append(next(child for child in children if "MapWorker" in " ".join(child.cmdline())))
            killed[0].kill()

    with progress.listening(kill_a_worker):
        assert wildfo.predict(dataset, {"there": "demo-aps"}, ray=cluster.address).runs["there"].processed == len(
            dataset
        )
    wildfo.predict(dataset, {"here": "demo-aps"})
    assert killed and human_labels(dataset) == by_hand
    assert all(
        each.runs["here"] == each.runs["there"] for each in store.records(store.select(dataset), ["here", "there"])
    )


def test_an_address_where_nothing_listens_is_refused(dataset_name, survey):
    store.insert(store.open_dataset(dataset_name, create=True), [replace(survey.records[0])])
    with socket.socket() as closed, pytest.raises(WildfoError, match="No Ray cluster answers"):
        closed.bind(("127.0.0.1", 0))
        wildfo.predict(dataset_name, "demo-aps", ray=f"127.0.0.1:{closed.getsockname()[1]}")


def test_a_missing_token_is_not_taken_for_a_missing_cluster(dataset_name, survey, monkeypatch):
    import ray

    store.insert(store.open_dataset(dataset_name, create=True), [replace(survey.records[0])])
    monkeypatch.setattr(ray, "init", Mock(side_effect=ray.exceptions.AuthenticationError("no token")))
    with socket.create_server(("127.0.0.1", 0)) as head, pytest.raises(WildfoError, match="needs its token"):
        wildfo.predict(dataset_name, "demo-aps", ray=f"127.0.0.1:{head.getsockname()[1]}")
