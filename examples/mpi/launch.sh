# shellcheck shell=bash
# Starts ranks on this machine. Source this file from bash, with the program as the first argument.
program=$1
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# For Open MPI: shared memory and loopback only, more ranks than cores, and running in a container as its root.
export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_btl_vader_single_copy_mechanism=none
export OMPI_MCA_oob_tcp_if_include=lo OMPI_MCA_plm=isolated OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
export OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_hwloc_base_binding_policy=none
# Otherwise each rank looks for GPUs, by connecting to ten X displays.
export HWLOC_COMPONENTS=-gl,-opencl

# Open MPI 4's launcher listens on every interface whatever it is told. Where Linux allows it, loopback is the only one.
own_network=(unshare --map-root-user --net sh -c 'ip link set lo up && exec "$@"' sh)
"${own_network[@]}" true 2>/dev/null || own_network=(env)

# launch RANKS ARGUMENT...
launch() { "${own_network[@]}" "${MPIEXEC:-mpiexec}" -n "$1" "$program" "${@:2}" </dev/null; }
