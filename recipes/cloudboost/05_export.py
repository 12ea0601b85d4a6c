"""Stage 5: the two sides become model files that know each other, checked against PyTorch."""

from pathlib import Path

from se_core.config import Config
from se_core.export.write import export, model_id
from se_core.models.cloudboost import load_system
from se_core.models.weights import read_weights
from se_core.stages import stage

FILES = ["model.onnx", "model.int8.onnx", "server.onnx"]


@stage(
    settings=["name"],
    reads=["server/best.safetensors", "train/best.safetensors", "quantize/best.safetensors"],
    writes=FILES,
    local_code=True,
)
def main(config: Config, exp: Path) -> None:
    """Write model.onnx, model.int8.onnx and, unless it uses attention, server.onnx."""
    for file in FILES:
        (exp / file).unlink(missing_ok=True)  # these weights may not replace every one

    system, provenance = load_system(exp / "train/best.safetensors")
    partner = model_id(system.server) if system.server else ""
    export(system.edge, exp / "model.onnx", config.name, provenance, partner)
    if system.server and system.server.network.along_time == "gru":
        _, provenance = read_weights(exp / "server/best.safetensors")
        export(system.server, exp / "server.onnx", f"{config.name}-server", provenance)

    system, provenance = load_system(exp / "quantize/best.safetensors")
    if "quantisation" in provenance:
        export(system.edge, exp / "model.int8.onnx", f"{config.name}-int8", provenance, partner)


if __name__ == "__main__":
    main()
