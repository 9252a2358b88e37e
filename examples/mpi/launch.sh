# shellcheck shell=bash
# Starts ranks on this machine. Source this file from bash, with the program as the first argument.
program=$1
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# For Open MPI: stay on loopback, allow more ranks than cores, and run in a container as its root.
export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,tcp OMPI_MCA_btl_tcp_if_include=lo OMPI_MCA_oob_tcp_if_include=lo
export OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
export OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_hwloc_base_binding_policy=none
export OMPI_MCA_plm=isolated OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1

# launch RANKS ARGUMENT...
launch() { "${MPIEXEC:-mpiexec}" -n "$1" "$program" "${@:2}" </dev/null; }
