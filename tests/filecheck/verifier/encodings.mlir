// RUN: gfxlds-opt %s --split-input-file --verify-diagnostics

// Each encoding names what is wrong with it.

// expected-error @+1 {{the encoding lacks the field 'order'}}
#e = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4]}>

// -----

// expected-error @+1 {{the encoding has no field 'colour'}}
#e = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0], colour = 1}>

// -----

// expected-error @+1 {{the encoding has the field 'order' twice}}
#e = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0], order = [0]}>

// -----

// expected-error @+1 {{'order' must be a list of numbers}}
#e = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = 0}>

// -----

// expected-error @+1 {{'CGALayout' must be a list of lists of numbers}}
#e = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0], CGALayout = [1]}>

// -----

// expected-error @+1 {{expected a number that is not negative}}
#e = #ttg.blocked<{sizePerThread = [-1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>

// -----

// expected-error @+1 {{order must be a permutation of the dimensions}}
#e = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [1]}>

// -----

// expected-error @+1 {{sizePerThread has rank 2, but order has rank 1}}
#e = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>

// -----

// expected-error @+1 {{each entry of warpsPerCTA must be a power of two, but found 3 [invalid-encoding]}}
#e = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [3], order = [0]}>

// -----

// expected-error @+1 {{CGALayout is not surjective}}
#e = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0], CGALayout = [[2]]}>

// -----

#line = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
// expected-error @+1 {{the parent of a slice must have rank 2 or more}}
#e = #ttg.slice<{dim = 0, parent = #line}>

// -----

#rows = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
// expected-error @+1 {{dim = 2 is outside the parent's rank 2}}
#e = #ttg.slice<{dim = 2, parent = #rows}>

// -----

#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
// expected-error @+1 {{'parent' must be a register encoding}}
#e = #ttg.slice<{dim = 0, parent = #plain}>

// -----

// expected-error @+1 {{needs at least one basis}}
#e = #ttg.linear<{register = [], lane = [], warp = [], block = []}>

// -----

// expected-error @+1 {{register basis [32, 0] must be 1 non-negative numbers}}
#e = #ttg.linear<{register = [[32, 0]], lane = [[1], [2], [4], [8], [16]], warp = [], block = []}>

// -----

// expected-error @+1 {{register basis [33] must move along one dimension, by a power of two}}
#e = #ttg.linear<{register = [[33]], lane = [[1], [2], [4], [8], [16]], warp = [], block = []}>

// -----

// expected-error @+1 {{the layout is not surjective: no XOR of its bases reaches [32]}}
#e = #ttg.linear<{register = [[64]], lane = [[1], [2], [4], [8], [16]], warp = [], block = []}>

// -----

// expected-error @+1 {{the layout is not a bijection: basis [1] repeats others}}
#e = #ttg.linear<{register = [[1]], lane = [[1], [2], [4], [8], [16]], warp = [], block = []}>

// -----

// expected-error @+1 {{the WMMA version must be 1, 2 or 3}}
#e = #ttg.amd_wmma<{version = 4, ctaLayout = {warp = [[0, 1], [1, 0]]}, instrShape = [16, 16, 32]}>

// -----

// expected-error @+1 {{'isTranspose' must be true or false}}
#e = #ttg.amd_wmma<{version = 3, isTranspose = 1, ctaLayout = {warp = [[0, 1], [1, 0]]}, instrShape = [16, 16, 32]}>

// -----

// expected-error @+1 {{'ctaLayout' must be a {name = bases} dictionary}}
#e = #ttg.amd_wmma<{version = 3, ctaLayout = [[0, 1]], instrShape = [16, 16, 32]}>

// -----

// expected-error @+1 {{a WMMA encoding must have rank 2 or 3}}
#e = #ttg.amd_wmma<{version = 3, ctaLayout = {warp = [[1]]}, instrShape = [16, 16, 32]}>

// -----

// expected-error @+1 {{WMMA version 3 has no instrShape [16, 16, 8]}}
#e = #ttg.amd_wmma<{version = 3, ctaLayout = {warp = [[0, 1], [1, 0]]}, instrShape = [16, 16, 8]}>

// -----

// expected-error @+1 {{ctaLayout is not surjective: no XOR of its bases reaches [2, 0] [cta-layout-not-surjective]}}
#e = #ttg.amd_wmma<{version = 3, ctaLayout = {warp = [[2, 1], [1, 0]]}, instrShape = [16, 16, 32]}>

// -----

#mma = #ttg.amd_wmma<{version = 3, ctaLayout = {warp = [[0, 1], [1, 0]]}, instrShape = [16, 16, 32]}>
// expected-error @+1 {{opIdx must be 0 or 1}}
#e = #ttg.dot_op<{opIdx = 2, parent = #mma, kWidth = 8}>

// -----

#mma = #ttg.amd_wmma<{version = 3, ctaLayout = {warp = [[0, 1], [1, 0]]}, instrShape = [16, 16, 32]}>
// expected-error @+1 {{kWidth must be a power of two}}
#e = #ttg.dot_op<{opIdx = 0, parent = #mma}>

// -----

#rows = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
// expected-error @+1 {{a dot operand with a blocked parent takes no kWidth}}
#e = #ttg.dot_op<{opIdx = 0, parent = #rows, kWidth = 8}>

// -----

#line = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
// expected-error @+1 {{the parent of a dot operand must be amd_wmma, amd_mfma or a blocked matrix}}
#e = #ttg.dot_op<{opIdx = 0, parent = #line}>

// -----

// expected-error @+1 {{'vec' must be a number}}
#e = #ttg.swizzled_shared<{vec = [1], perPhase = 1, maxPhase = 1, order = [0]}>

// -----

// expected-error @+1 {{maxPhase must be a power of two}}
#e = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 6, order = [0]}>

// -----

// expected-error @+1 {{needs at least one interval:+pad pair}}
#e = #ttg.padded_shared<[] {order = [0], shape = [64]}>

// -----

// expected-error @+1 {{each pad must be a power of two}}
#e = #ttg.padded_shared<[32:+3] {order = [0], shape = [64]}>

// -----

// expected-error @+1 {{padding intervals must differ}}
#e = #ttg.padded_shared<[32:+2, 32:+4] {order = [0], shape = [64]}>

// -----

// expected-error @+1 {{alignment must be a power of two}}
#e = #ttg.shared_linear<{offset = [[1]]}, alignment = 12>

// -----

#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
// expected-error @+1 {{numPartitions must be a power of two}}
#e = #ttg.partitioned_shared<{numPartitions = 3, numGroups = 1, partitionDim = 0, partitionLayout = #plain}>

// -----

#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
// expected-error @+1 {{partitionDim = 2 is outside the rank 2}}
#e = #ttg.partitioned_shared<{numPartitions = 2, numGroups = 1, partitionDim = 2, partitionLayout = #plain}>

// -----

#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#split = #ttg.partitioned_shared<{numPartitions = 2, numGroups = 1, partitionDim = 0, partitionLayout = #plain}>
// expected-error @+1 {{partitionLayout cannot itself be partitioned}}
#e = #ttg.partitioned_shared<{numPartitions = 2, numGroups = 1, partitionDim = 0, partitionLayout = #split}>

// -----

#piece = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
// expected-error @+1 {{numPartitions must be at least 2}}
#e = #ttg.partitioned_shared<{numPartitions = 1, numGroups = 2, partitionDim = 0, partitionLayout = #piece}>

// -----

#within = #ttg.generic_linear<{register = [], lane = [[3, 0], [2, 0], [4, 0], [8, 0], [0, 1]], warp = [], block = []}>
// expected-error @+1 {{lane basis [1, 1] must move along one dimension}}
#across = #ttg.generic_linear<{register = [], lane = [[1, 1], [2, 0], [4, 0], [8, 0], [0, 1]], warp = [], block = []}>
