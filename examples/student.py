"""The student network, step by step: variable elimination, then its junction tree."""

import sepset
from sepset import Factor

STUDENT = sepset.Model(
    {name: ["T", "F"] for name in "CDIGSLJH"},
    [
        Factor(["C"], [2, 1.2]),
        Factor(["C", "D"], [[0.5, 1], [1, 2]]),
        Factor(["D", "I", "G"], [[[3, 1], [0.5, 2]], [[4, 0.25], [1.5, 2.5]]]),
        Factor(["S", "I"], [[1.9, 0.4], [0.1, 1.6]]),
        Factor(["H", "G", "J"], [[[2.7, 1.8], [1.2, 0.3]], [[0.6, 1.1], [1.7, 2.9]]]),
        Factor(["G", "L"], [[1.8, 0.2], [0.7, 1.3]]),
        Factor(["S", "L", "J"], [[[3.8, 0.2], [2.4, 1.5]], [[2.1, 1.7], [0.4, 3.5]]]),
    ],
)
ORDER = ["C", "D", "I", "H", "G", "S", "L", "J"]


def main() -> None:
    run = sepset.eliminate(STUDENT, ORDER)
    for number, step in enumerate(run.steps, 1):
        print(f"Step {number} sums out {step.variable}, which leaves\n{step.message}\n")
    print(f"log Z = {run.log_z:.6f}, at width {run.width}\n")

    tree = sepset.JunctionTree(STUDENT, order=ORDER)
    print("Clusters:", " | ".join(" ".join(cluster) for cluster in tree.clusters))
    print(f"\nThe joint of the third cluster is\n{tree.messages().joint(2)}\n")

    posterior = tree.infer({"G": "F"})
    print(f"P(C=T | G=F) = {posterior['C']['T']:.6f}")
    print("The best assignment with G=F is", posterior.decode().assignment)


if __name__ == "__main__":
    main()
