# Written by tools/write_cv2_names.py.
"""What OpenCV 5 has, so that a program can name it without loading it."""

FUNCTIONS = """
    ALIKED_create ANNIndex_create AffineFeature_create BFMatcher_create CV_16BFC CV_16FC CV_16SC CV_16UC CV_32FC CV_32SC
    CV_32UC CV_64FC CV_64SC CV_64UC CV_8F_E4M3FNC CV_8F_E4M3FNUZC CV_8SC CV_8UC CV_BoolC CV_MAKETYPE CamShift Canny
    DISK_create DISK_createFromMemory DISOpticalFlow_create DescriptorMatcher_create EMD FaceDetectorYN_create
    FaceRecognizerSF_create FarnebackOpticalFlow_create FastFeatureDetector_create FlannBasedMatcher_create
    FontFace_setBuiltinFont GFTTDetector_create GaussianBlur HoughCircles HoughCirclesWithAccumulator HoughLines
    HoughLinesP HoughLinesPointSet HoughLinesWithAccumulator HuMoments KeyPoint_convert KeyPoint_overlap LUT Laplacian
    LightGlueMatcher_create LightGlueMatcher_createFromMemory MSER_create Mahalanobis ORB_create Octree_createWithDepth
    Octree_createWithResolution PCABackProject PCACompute PCACompute2 PCAProject PSNR QRCodeEncoder_create RQDecomp3x3
    RgbdNormals_create Rodrigues SIFT_create SVBackSubst SVDecomp Scharr SimpleBlobDetector_create Sobel
    SparsePyrLKOpticalFlow_create StereoBM_create StereoSGBM_create Stitcher_create TrackerDaSiamRPN_create
    TrackerMIL_create TrackerNano_create TrackerVit_create UMat_context UMat_queue VariationalRefinement_create
    VideoCapture_waitAny VideoWriter_fourcc XFeat_create XFeat_createFromMemory absdiff accumulate accumulateProduct
    accumulateSquare accumulateWeighted adaptiveThreshold add addText addWeighted alphaComposite applyColorMap
    approxEnclosingSphere3D approxPolyDP approxPolyN arcLength arrowedLine batchDistance bilateralFilter bitwise_and
    bitwise_not bitwise_or bitwise_xor blendLinear blur borderInterpolate boundingBox3D boundingRect boxFilter boxPoints
    broadcast buildMST buildOpticalFlowPyramid calcBackProject calcCovarMatrix calcHist calcOpticalFlowFarneback
    calcOpticalFlowPyrLK calibrateCamera calibrateCameraExtended calibrateCameraRO calibrateCameraROExtended
    calibrateHandEye calibrateMultiview calibrateMultiviewExtended calibrateRobotWorldHandEye calibrationMatrixValues
    cartToPolar checkChessboard checkHardwareSupport checkRange circle clipLine colorChange compare compareHist
    completeSymm composeRT computeCorrespondEpilines computeECC concat connectedComponents
    connectedComponentsWithAlgorithm connectedComponentsWithStats connectedComponentsWithStatsWithAlgorithm contourArea
    convertMaps convertPointsFromHomogeneous convertPointsToHomogeneous convertScaleAbs convexHull convexityDefects
    copyMakeBorder copyTo cornerEigenValsAndVecs cornerHarris cornerMinEigenVal cornerSubPix correctChromaticAberration
    correctMatches countNonZero createAlignMTB createBackgroundSubtractorKNN createBackgroundSubtractorMOG2 createButton
    createCLAHE createCalibrateDebevec createCalibrateRobertson createGeneralizedHoughBallard createGeneralizedHoughGuil
    createHanningWindow createLineSegmentDetector createMergeDebevec createMergeMertens createMergeRobertson
    createMeshBPA createTonemap createTonemapDrago createTonemapMantiuk createTonemapReinhard createTrackbar cubeRoot
    currentUIFramework cvtColor cvtColorTwoPlane dct decodeGaussianSplats decodeGaussianSplatsPacked decolor
    decomposeEssentialMat decomposeHomographyMat decomposeProjectionMatrix demosaicing denoise_TVL1 depthTo3d
    depthTo3dSparse destroyAllWindows destroyWindow detailEnhance determinant dft dilate displayOverlay displayStatusBar
    distanceTransform distanceTransformWithLabels divSpectrums divide dnn_registerLayer dnn_unregisterLayer
    drawChessboardCorners drawContours drawFrameAxes drawKeypoints drawMarker drawMatches drawMatchesKnn
    edgePreservingFilter eigen eigenNonSymmetric ellipse ellipse2Poly equalizeHist erode estimateAffine2D
    estimateAffine3D estimateAffinePartial2D estimateChessboardSharpness estimateMedianSpacing estimateTranslation2D
    estimateTranslation3D exp extractChannel fastAtan2 fastNlMeansDenoising fastNlMeansDenoisingColored
    fastNlMeansDenoisingColoredMulti fastNlMeansDenoisingMulti fillConvexPoly fillPoly filter2D filter2Dp
    filterHomographyDecompByVisibleRefpoints filterSpeckles find4QuadCornerSubpix findChessboardCorners
    findChessboardCornersSB findChessboardCornersSBWithMeta findCirclesGrid findContours findContoursLinkRuns
    findEssentialMat findFundamentalMat findHomography findNonZero findPlanes findTransformECC
    findTransformECCMultiScale findTransformECCWithMask finiteMask fitEllipse fitEllipseAMS fitEllipseDirect fitLine
    flatten flip flipND floodFill gemm getAffineTransform getBuildInformation getCPUFeaturesLine getCPUTickCount
    getClosestEllipsePoints getDefaultAlgorithmHint getDefaultNewCameraMatrix getDerivKernels getFontScaleFromHeight
    getGaborKernel getGaussianKernel getGaussianSplatPlyPropNames getHardwareFeatureName getNumThreads getNumberOfCPUs
    getOptimalDFTSize getOptimalNewCameraMatrix getPerspectiveTransform getRectSubPix getRotationMatrix2D
    getStructuringElement getTextSize getThreadNum getTickCount getTickFrequency getTrackbarPos getValidDisparityROI
    getVersionMajor getVersionMinor getVersionRevision getVersionString getWindowImageRect getWindowProperty
    goodFeaturesToTrack goodFeaturesToTrackWithQuality grabCut hasNonZero haveImageReader haveImageWriter hconcat idct
    idft illuminationChange imcount imdecode imdecodeWithMetadata imdecodeanimation imdecodemulti imencode
    imencodeWithMetadata imencodeanimation imencodemulti imread imreadWithMetadata imreadanimation imreadmulti imshow
    imwrite imwriteWithMetadata imwriteanimation imwritemulti inRange initCameraMatrix2D initInverseRectificationMap
    initUndistortRectifyMap inpaint insertChannel integral integral2 integral3 intersectConvexConvex invert
    invertAffineTransform isContourConvex kmeans line linearAssignment loadChromaticAberrationParams loadGaussianSplats
    loadMesh loadPointCloud loadWindowParameters log magnitude matMulDeriv matchShapes matchTemplate max mean meanShift
    meanStdDev medianBlur merge min minAreaRect minEnclosingCircle minEnclosingConvexPolygon minEnclosingTriangle
    minMaxLoc mixChannels moments morphologyEx moveWindow mulSpectrums mulTransposed multiply namedWindow norm
    normalEstimate normalize orientNormals orientNormalsConsistent orientedBoundingBox3D patchNaNs pencilSketch
    perspectiveTransform phase phaseCorrelate phaseCorrelateIterative pointPolygonTest polarToCart pollKey polylines pow
    preCornerDetect projectPoints projectPointsSepJ putText pyrDown pyrMeanShiftFiltering pyrUp randShuffle randn randu
    readOpticalFlow recoverPose rectangle rectangleIntersectionArea redirectError reduce reduceArgMax reduceArgMin
    registerCameras registerCamerasExtended registerDepth remap removeRadiusOutliers removeStatisticalOutliers repeat
    reprojectImageTo3D rescaleDepth reshape resize resizeWindow rotate rotatedRectangleIntersection sampsonDistance
    saveMesh savePointCloud saveWindowParameters scaleAdd seamlessClone selectROI selectROIs sepFilter2D setIdentity
    setMouseCallback setNumThreads setRNGSeed setTrackbarMax setTrackbarMin setTrackbarPos setUseExactNumpyDtypes
    setUseOptimized setWindowProperty setWindowTitle slice solve solveCubic solveLP solveP3P solvePnP solvePnPGeneric
    solvePnPRansac solvePnPRefineLM solvePnPRefineVVS solvePoly sort sortIdx spatialGradient split sqrBoxFilter sqrt
    squeeze stackBlur startWindowThread stereoCalibrate stereoCalibrateExtended stereoRectify stereoRectifyUncalibrated
    stylization subtract sumElems texpr textureFlattening threshold thresholdWithMask trace transform transpose
    transposeND triangleRasterize triangleRasterizeColor triangleRasterizeDepth triangulatePoints undistort
    undistortImagePoints undistortPoints unsqueeze useExactNumpyDtypes useOptimized validateDisparity vconcat waitKey
    waitKeyEx warpAffine warpFrame warpPerspective warpPolar watershed writeOpticalFlow
""".split()  # noqa: SIM905
CLASSES = """
    ALIKED ALIKED_Params ANNIndex AffineFeature Algorithm AlignExposures AlignMTB Animation AsyncArray BFMatcher
    BackgroundSubtractor BackgroundSubtractorKNN BackgroundSubtractorMOG2 CLAHE CalibrateCRF CalibrateDebevec
    CalibrateRobertson CirclesGridFinderParameters DISK DISOpticalFlow DMatch DenseOpticalFlow DescriptorMatcher
    ECCParameters FaceDetectorYN FaceRecognizerSF FarnebackOpticalFlow FastFeatureDetector Feature2D FileNode
    FileStorage FlannBasedMatcher FontFace GFTTDetector GeneralizedHough GeneralizedHoughBallard GeneralizedHoughGuil
    GraphicalCodeDetector IStreamReader KalmanFilter KeyPoint LightGlueMatcher LineSegmentDetector MSER MSTEdge Mat
    MatShape MergeDebevec MergeExposures MergeMertens MergeRobertson ORB Octree Odometry OdometryFrame OdometrySettings
    PyRotationWarper QRCodeDetector QRCodeDetectorAruco QRCodeDetectorAruco_Params QRCodeEncoder QRCodeEncoder_Params
    ReduceParams RgbdNormals RotatedRect SIFT SimpleBlobDetector SimpleBlobDetector_Params SparseOpticalFlow
    SparsePyrLKOpticalFlow StereoBM StereoMatcher StereoSGBM Stitcher Subdiv2D TickMeter Tonemap TonemapDrago
    TonemapMantiuk TonemapReinhard Tracker TrackerDaSiamRPN TrackerDaSiamRPN_Params TrackerMIL TrackerMIL_Params
    TrackerNano TrackerNano_Params TrackerVit TrackerVit_Params TriangleRasterizeSettings UMat UsacParams
    VariationalRefinement VideoCapture VideoDeviceInfo VideoWriter Volume VolumeSettings WarperCreator XFeat
    aruco_ArucoDetector aruco_Board aruco_CharucoBoard aruco_CharucoDetector aruco_CharucoParameters
    aruco_DetectorParameters aruco_Dictionary aruco_GridBoard aruco_RefineParameters barcode_BarcodeDetector
    ccm_ColorCorrectionModel cuda_BufferPool cuda_DeviceInfo cuda_Event cuda_GpuData cuda_GpuMat cuda_GpuMatND
    cuda_GpuMat_Allocator cuda_HostMem cuda_Stream cuda_TargetArchs detail_AffineBasedEstimator
    detail_AffineBestOf2NearestMatcher detail_BestOf2NearestMatcher detail_BestOf2NearestRangeMatcher detail_Blender
    detail_BlocksChannelsCompensator detail_BlocksCompensator detail_BlocksGainCompensator detail_BundleAdjusterAffine
    detail_BundleAdjusterAffinePartial detail_BundleAdjusterBase detail_BundleAdjusterRay detail_BundleAdjusterReproj
    detail_CameraParams detail_ChannelsCompensator detail_DpSeamFinder detail_Estimator detail_ExposureCompensator
    detail_FeatherBlender detail_FeaturesMatcher detail_GainCompensator detail_GraphCutSeamFinder
    detail_HomographyBasedEstimator detail_ImageFeatures detail_LightGlueFeaturesMatcher detail_MatchesInfo
    detail_MultiBandBlender detail_NoBundleAdjuster detail_NoExposureCompensator detail_NoSeamFinder
    detail_PairwiseSeamFinder detail_PoseGraph detail_ProjectorBase detail_SeamFinder detail_SphericalProjector
    detail_Timelapser detail_TimelapserCrop detail_VoronoiSeamFinder dnn_ClassificationModel dnn_DetectionModel
    dnn_DictValue dnn_Image2BlobParams dnn_KeypointsModel dnn_Layer dnn_LayerInfo dnn_Model dnn_Net
    dnn_SegmentationModel dnn_TextDetectionModel dnn_TextDetectionModel_DB dnn_TextDetectionModel_EAST
    dnn_TextRecognitionModel dnn_Tokenizer error flann_Index mcc_CChecker mcc_CCheckerDetector mcc_DetectorParametersMCC
    ocl_Device ocl_OpenCLExecutionContext segmentation_IntelligentScissorsMB slam_OdometryParams slam_VisualOdometry
    utils_ClassWithKeywordProperties utils_nested_ExportClassName utils_nested_ExportClassName_Params
""".split()  # noqa: SIM905
